"""Tracks in gas: spirals through clouds of hits, with no layers to guide the search."""
