"""The tuned constants of the finder for wires. Gains and costs are those of the objective; a good hit gains about 4.

About half of them were varied one at a time on a drift chamber in Geant4, where a factor of two mostly moved the
efficiency and the fakes by half a percent or less. The rest are round guesses. The one set serves every detector.
"""

from typing import NamedTuple


class WireSettings(NamedTuple):
    # Seeds. Wider errors reach softer and steeper tracks, and leave more branches open.
    max_slope: float = 1.3  # the tangent of the incidence up to which two wires make a seed, beyond half a pitch
    steep_slope: float = 5.0  # and that of a last round on planes, which cosmic rays cross at any angle
    max_stride: int = 3  # layers from a wire to its partner
    seed_slope_error: float = 0.3
    guide_slope_error: float = 0.01  # of a chord through pixels or strips, for the scattering along it
    seed_dip_error: float = 1.0  # of its tangent
    seed_curvature_error: float = 0.2  # as a share of the curvature at the detector's min_pt
    beam_miss: float = 10.0  # mm, by which a track from the beam may miss it while it is roughly known
    beam_height_miss: float = 50.0  # the same along the wires
    max_tries: int = 2  # a hit seeds no more once so many first legs have had it

    # The search. Each of these trades time against the tracks in jets and the turns of curling ones.
    bias: float = 1.2  # what a branch must gain at each stop to stay ahead; more makes the search broader
    max_lag: float = 6.0  # behind the best branch at the same depth
    max_drop: float = 15.0  # the search ends when all waiting branches are this far behind the best
    sure_gain: float = 60.0  # or when a branch with this much leaves the detector
    min_total: float = -5.0  # a branch is given up below this
    spare_stops: float = 40.0  # the search may make so many stops, and one more for each unit that it has gained
    same_chi2: float = 12.0  # two branches whose states differ by less have the same future
    # Planes of wires cross at large angles, so a young branch must try all hits and sides of several before it gains.
    flat_min_total: float = -14.0
    flat_spare_stops: float = 2000.0

    # Hits and holes
    max_chi2: float = 25.0
    density_reach: float = 8.0  # pitches to either side, within which the background is counted
    companion_gain: float = 1.0  # a further hit at a stop is taken, with no rival, if it gains this much
    masked_cost: float = 1.0  # of a hole in a cell whose wire shows a shorter drift; a sure track pays none
    return_cost: float = 5.0  # for a track that has left the wires and comes back
    trusted_gain: float = 30.0  # until a first leg has this much, the hits of other tracks cost it `masked_cost`

    # What the filter allows for. Too little breaks tracks at a hard scatter, and too much lets in wrong hits.
    nonlinearity: float = 1e-3  # this share of the track's variance is added to a hit's
    scattering: float = 1.5  # scales its variance
    hole_scattering: float = 10.0  # and this does so at a hole
    loss_error: float = 1.5  # of the energy loss, over its mean
    qop_drift: float = 0.003  # the relative change of q/p at each layer

    # Legs
    min_leg_gain: float = 6.0  # for a leg to be followed back
    forgetting: float = 4.0  # scales the covariance at the turn
    further_leg_hits: int = 8  # a leg that has so many more hits than the one before is followed back again
    blind_height: float = 50.0  # mm; so is one that began with a larger error along the wires, and cut it tenfold
    max_legs: int = 4

    # Candidates. Curling electrons and cross-talk fire neighbouring wires, which is much likelier than chance says.
    # So the more layers a detector has, the more is asked of a track.
    cost_per_layer: float = 0.5
    max_cost: float = 20.0
    prompt_share: float = 0.3  # of that cost, which a track from the beam pays
    min_span_share: float = 0.25  # of the layers, which a track must span; but at least 3 and at most `max_min_span`
    max_min_span: int = 6
    convincing_gain: float = 15.0  # a candidate that beats its cost by this much keeps its hits from seeding others
    lost_hit_cost: float = 3.0  # of the hole that a candidate gets when a rival takes one of its hits

    # Curling tracks
    ring_width: float = 1.5  # pitches from the circle, within which further turns are expected
    ring_share: float = 0.9  # a lesser candidate with this share of its hits there is a further turn
    ring_shift: float = 0.4  # so is one whose own circle differs by less than this share of the radius
    slowing_chi2: float = 1.0  # the change of q/p tells the sense of a track if it is so significant


WIRES = WireSettings()  # compiled code takes its fields in as constants
