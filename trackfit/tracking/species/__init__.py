"""Which particle made a track in layers, and its fit as that particle."""
