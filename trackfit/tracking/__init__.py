"""Track finding and fitting, in layers and in gas."""
