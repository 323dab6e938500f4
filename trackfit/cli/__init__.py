"""The `trackfit` command, thin over the Python interface."""
