"""Estimating the beam spot from tracks."""
