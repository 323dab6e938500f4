"""Pictures of events and curves, and the reprs of results."""
