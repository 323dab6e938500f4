"""Detector descriptions, fields and materials, and their compiled form."""
