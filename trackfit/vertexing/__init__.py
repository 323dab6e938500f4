"""Vertex fits, primary and secondary vertices, V0s, kinks and impact parameters."""
