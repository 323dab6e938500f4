"""Shapes in points: propose, grow, select and refine, and the other optimisers of the same objective."""
