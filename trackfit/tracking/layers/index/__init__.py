"""Looking up the hits that lie in a window on a layer."""
