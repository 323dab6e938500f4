"""Comparing a reconstruction with the truth."""
