"""The fit of a detector's constants to many tracks, whose own parameters are eliminated as in Millepede."""
