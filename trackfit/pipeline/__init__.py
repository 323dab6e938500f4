"""Running finder, fit and vertexing over events: in memory, or as a job over files."""
