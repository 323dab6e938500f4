"""One objective for shapes, tracks and vertices, and the steps that minimise it."""
