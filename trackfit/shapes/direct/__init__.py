"""The objective of Belashev and Dolgy, and direct searches over all parameters at once."""
