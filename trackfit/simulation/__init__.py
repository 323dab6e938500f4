"""Particle generators, detector response, and comparison with the truth."""
