"""Track finding in layers."""
