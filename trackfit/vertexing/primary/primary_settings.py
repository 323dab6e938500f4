"""The tuned constants of the primary vertex finder.

A comment gives the reason for a value where one is known from simulated pile-up. The other cuts on chi2 (of two
degrees of freedom) and the limits on work trade time against the chance of losing a true track or vertex.
"""

from typing import NamedTuple


class PrimarySettings(NamedTuple):
    # Which tracks are tried with which vertices
    reach: float = 5.0  # standard deviations along the beam within which a track is tried
    broad_reach: float = 1.5  # times the mean reach; tracks above it get their own blocks, so as not to widen others
    tracks_per_collision: int = 50  # a rough figure, from which the spacing of the vertices is foreseen
    imprecise_error: float = 0.3  # of that spacing; a track with a larger error gets its memberships only at the end
    min_imprecise_share: float = 0.05  # setting fewer tracks aside would not repay sorting them into blocks twice

    # Seeding
    seed_rounds: int = 3  # fits of each seed; with two, a few more vertices were split
    seed_chi2: float = 16.0  # above which a track is left out of a seed
    explained_chi2: float = 4.0  # a track that a seed fits within this, plus its chi2 to the beam, starts no other
    seed_margin: float = 2.5  # by which a seed must lower a track's chi2 to take it; less would halve every vertex
    max_time_chi2: float = 10.0  # that a track's time adds to its chi2 with a seed
    min_seed_gain: float = 8.0  # the least sum, over its tracks, of the falls in chi2 beyond that margin
    visits_per_track: int = 150  # of blocks by seeds; this bounds the time where most tracks come from no vertex

    # The multi-vertex fit
    max_passes: int = 6  # of fitting and pruning
    max_rounds: int = 3  # of reweighting in the first pass
    tolerance: float = 0.05  # the fall of the objective, per vertex, below which reweighting ends
    odds_chi2: float = 22.0  # above which a track has no odds for a vertex
    mistimed_share: float = 0.05  # of tracks whose time is far off, as a heavy particle's is with one timing layer
    in_time_odds: float = 10.0  # by which a track's time favours its vertex over the background, if the two agree
    time_cost: float = 5.0  # of a vertex's time, so that a few late kaons make no vertex of their own
    vertex_cost: float = 0.45  # at this, one or two vertices in a hundred are false; more loses small true ones

    # Pruning, and the result
    min_weight_sum: float = 1.5  # the expected number of tracks below which a vertex is dropped
    merge_chi2: float = 100.0  # of their distance, below which merging two vertices is tried
    link_chi2: float = 16.0  # above which a track is left out of a vertex's final fit
    min_membership: float = 0.05  # below which it is left out too


SETTINGS = PrimarySettings()
