"""Finding the collisions along the beam."""
