"""Lines, circles, helices and spirals in any points."""
