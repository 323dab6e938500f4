"""Tracks that cross both gas and layers."""
