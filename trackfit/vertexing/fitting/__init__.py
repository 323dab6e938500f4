"""The fit of one vertex to given tracks."""
