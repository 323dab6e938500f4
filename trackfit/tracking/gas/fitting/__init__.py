"""The fit of tracks in gas, by broken lines."""
