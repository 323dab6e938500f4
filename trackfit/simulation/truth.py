"""Which particles and vertices a reconstruction is expected to find, and when a track counts as a particle's."""

FINDABLE_HITS = 5  # or every layer of a detector that has fewer
FINDABLE_WIRES = 12  # hits in a detector of wires, or three quarters of its layers if that is less
FINDABLE_TRACKS = 2  # for a vertex

# More than these shares of the track's hits, and of the particle's, must be common to both.
# Resolutions are given for the population that `fits` names.
RULE = {"purity": 0.5, "completeness": 0.5, "fits": "all"}
