"""Particle generators, and the response of the detector."""
