"""Finding decays, conversions and kinks."""
