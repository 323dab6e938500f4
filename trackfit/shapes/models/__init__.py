"""The shapes: their geometry, their fits, and how users see them."""
