"""What the hits say about the detector."""
