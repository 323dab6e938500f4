"""Where shapes meet: the intersections of pairs, and vertex candidates."""
