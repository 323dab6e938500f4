"""Vectors, small matrices, angles, sorting, neighbours and random numbers, for compiled code."""
