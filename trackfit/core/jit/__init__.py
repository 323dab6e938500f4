"""Compilation: the only code that touches the insides of numba."""
