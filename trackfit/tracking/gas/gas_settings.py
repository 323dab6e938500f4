"""The tuned constants of the finder in gas: one set for thin clouds, and one for thick ones.

None is derived. They were set by trial, and each group says what it trades off; benchmarks/gas.py shows the effect of a
change. Lengths are in steps or spacings, so that they carry over to other detectors. A hit's chi2 has two degrees of
freedom: a good hit exceeds 9 once in 90 times, 13 once in 700, and 25 once in 270,000.
"""

from typing import NamedTuple

from trackfit.following.follow_settings import FollowSettings


class GasSettings(NamedTuple):
    """The defaults are those for a thin cloud, whose hits lie in single file."""

    # Seeding. Looser seeds find fainter tracks, but more of them are followed in vain.
    seed_curvature_error: float = 0.07  # as a share of the largest curvature that can be followed
    tries_helix_seeds: bool = True
    helix_reach: float = 1.6  # spacings from a hit to the next on its helix
    min_half_turn: float = 0.03  # the sine of half the turn between two hits; below this a line is good enough
    max_half_turn: float = 0.45
    min_bend: float = 12.0  # a helix's squared offset from a line, in squared tube radii; errors seldom give as much
    helix_tolerance: float = 0.02  # mm by which a hit may miss the helix for each mm from the seed, beyond its errors
    min_hits_on_helix: int = 4  # since any three lie on a circle
    helix_error_share: float = 0.2  # the errors of a helix seed over those of a line

    # Cutting and joining. Lower limits part more tracks that meet, but break more that scatter.
    min_gap_knots: int = 2  # with no hits, that make a gap
    min_piece_knots: int = 3  # in a piece that can stand alone
    max_join_chi2: float = 25.0  # of fitting two pieces as one; with five degrees of freedom 1 in 7,000 true pairs fail
    max_kink_chi2: float = 30.0  # summed over seven knots, since the fit shares a kink out among neighbours
    steady_ratio: float = 0.6  # a track's curvature is steady if that at one end is above this share of the other's
    tests_steady_tracks: bool = True  # whether such tracks are tested with a fitted rate of loss, which is stricter
    max_join_angle: float = 0.15  # rad between two pieces, and mm of offset for each mm of gap, for a fit to be tried
    max_overlap: float = 6.0  # steps for which two pieces may run side by side
    cut_rounds: int = 3
    join_rounds: int = 2
    searches_twice: bool = True  # a candidate that went astray has kept its hits from seeding a better one

    # Selection and refinement. Higher costs give fewer false tracks, but lose short true ones.
    noise_share: float = 0.3  # of an event's hits, for the density of the background; only its logarithm matters
    entry_gate: float = 30.0  # the chi2 beyond which a hit is not offered to a track
    core_chi2: float = 9.0  # residuals are Gaussian up to here; softer tails would pull overlapping tracks together
    cost_in_hits: float = 4.0  # a track costs what this many hits gain,
    cost_in_steps: float = 0.3  # or what the hits of this many steps gain, if that is more
    models_profile: bool = False  # whether charges weight the hits, far hits count less, and the hole is allowed for
    max_variance_scale: float = 1.0  # a track's fitted variance over the stated one
    max_foreign_membership: float = 0.1  # a hit with less in other tracks is a track's own
    min_own_share: float = 0.0  # a track with less of its hits to itself is a duplicate
    min_end_hits: float = 0.3  # the memberships that the knot at either end of a track must hold
    first_rounds: int = 1  # of refinement, before the species are known
    species_rounds: int = 3  # under a first choice of species
    last_rounds: int = 1
    identifies_twice: bool = False  # whether tracks are refined under a first choice of species, as in any target

    # Species and direction. Penalties are in chi2: each is the evidence needed to overrule the simpler hypothesis.
    fitted_loss_penalty: float = 16.0  # of a fitted rate of loss, against a listed species
    any_loss_penalty: float = 7.0  # of a fitted rate of loss against none, where no species is listed
    loose_penalty: float = 30.0  # of a freely wandering curvature
    later_species_penalty: float = 4.0  # of any listed species but the first
    inward_penalty: float = 8.0  # of running toward the beam
    toward_vertex_penalty: float = 60.0
    max_charge_chi2: float = 24.0  # so that the charge only breaks ties
    charge_resolution: float = 0.12  # the relative error of a track's total charge
    max_chi2_above_best: float = 300.0  # a hypothesis that is worse after the first iterations gets no more of them
    slowing_ratio: float = 0.7  # of the momenta at a track's ends, below which it clearly slows down
    trusts_chi2: bool = True  # whether the listed species stand, with no other fit tried, unless their chi2 is poor
    poor_chi2_sigmas: float = 3.0
    sure_sign_sigmas: float = 5.0  # of the curvature, from which the opposite charge is not tried
    visible_loss_sigmas: float = 3.0  # of the curvature, from which a loss can show the direction

    # Given groups of hits, among which no other track can lead the follower astray.
    group_gap_factor: float = 20.0  # times the longest gap
    group_background_factor: float = 1e-6  # times the background, so that only the gate makes an outlier


THIN = GasSettings()
THICK = GasSettings(
    tries_helix_seeds=False,
    max_kink_chi2=150.0,  # so many hits show every flaw of the read-out as a kink
    tests_steady_tracks=False,
    searches_twice=False,
    models_profile=True,
    max_variance_scale=6.0,
    min_own_share=0.3,  # two tracks side by side fit better than one, unless the profile is exactly as stated
    first_rounds=3,  # clouds overlap for long stretches, and come apart slowly
    last_rounds=2,
    identifies_twice=True,
    trusts_chi2=False,
    group_gap_factor=1.0,  # the cloud's own fringe can lead the follower astray
)
THIN_FOLLOWING = FollowSettings()
THICK_FOLLOWING = FollowSettings(
    seeds_once_per_line=True,  # the neighbours would give the same seed
    roundness=0.15,  # the shape of the cloud is seldom known exactly
)
