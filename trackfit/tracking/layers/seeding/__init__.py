"""Seeding: triplets of hits from which tracks are followed."""
