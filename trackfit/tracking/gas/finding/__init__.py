"""Track finding in gas."""
