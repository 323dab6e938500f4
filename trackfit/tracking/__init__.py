"""Transport, track finding and the final fit."""
