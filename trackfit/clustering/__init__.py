"""Clusters around centres: k-means, c-means and mountain clustering, patches, and the boundary between two clusters."""
