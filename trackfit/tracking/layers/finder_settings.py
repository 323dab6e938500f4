"""The tuned constants of the track finder in layers. Those that differ from pass to pass are in plan/passes.py.

The values are empirical, and one set serves every detector. The comment above each group says what it trades off.
Gains and costs are those of the objective, so they are logarithms of likelihood ratios.
"""

from typing import NamedTuple


class FinderSettings(NamedTuple):
    # The plan. Each further triple of layers finds a few more tracks, and costs time in every event.
    min_triple_share: float = 0.015  # of its middle layer's probes; a rarer triple serves only probes with no other
    field_tolerance: float = 0.05  # triples share doublets if their fields agree to this share of the strongest
    short_track: int = 5  # seeds skip several layers only on probes with no more than this many beyond the seed
    probe_beam_miss: float = 2.0  # of the displaced probes, in the passes' unit

    # Seeding. With Gaussian errors each of the first three cuts loses about 0.1% of true seeds, or less.
    seed_sigmas: float = 3.5  # the half width of a window
    max_beam_chi2: float = 16.0  # of a doublet with the beam
    max_third_chi2: float = 14.0  # of the third hit with its prediction
    inner_material: float = 1.5  # scales the inner layer's scattering variance, for what lies nearer the beam
    seeds_per_point: int = 4  # the best so many are kept for each middle point
    max_field_rms: float = 0.15  # over the mean field; above it, a seed is filtered through the field map
    qop_drift: float = 0.015  # the relative change of q/p that is allowed for over three layers

    # The Kalman filter. Looser values recover tracks with holes or tails, and admit more wrong hits and fakes.
    window_sigmas: float = 5.5  # the half width of a window, wide because residuals have tails
    max_in_window: int = 64  # the search of a window stops at this many hits, which bounds the time
    hit_margin: float = 1.0  # by which a hit must beat a hole, since a wrong hit also misleads the filter
    edge_hole_cost: float = 0.3  # of a hole so near a layer's edge that the track may have passed it by
    grazing: float = 0.3  # a hole also costs that little below this cosine of incidence, seen along a cylinder
    end_cost: float = 3.5  # the most that holes beyond a track's end cost, since particles stop and decay
    max_holes: int = 2  # in a row, unless a track has the next gain
    gap_min_gain: float = 8.0  # with more, a track goes on across any gap
    max_gap_turn: float = 1.2  # rad; a track that has turned further since its last hit ends at its second hole
    gap_hole_cost: float = 1.0  # of each hole of such a gap but the first
    busy_occupancy: float = 5.0  # if the average hit has so many on its layer, a layer with none is dead
    passing_cost: float = 4.0  # of going on past the beam, as cosmic rays do but few other tracks
    origin_miss: float = 0.004  # in the passes' unit; a track that comes closer to the beam than this starts there
    quiet_event: float = 200.0  # hits; with more, that distance grows in proportion
    max_caution: float = 50.0  # by up to this factor
    max_gain_drop: float = 3.0  # a track is given up this far below zero, or below its seed's gain if that is negative
    max_layer_gain: float = 8.0  # a track is given up if this much from each inner layer would not pay its cost
    beam_preference: float = 2.0  # for the hit that points at the beam; wrong first hits widen d0 and z0
    scattering_memory: float = 2.0  # with no field, the degrees of freedom that the scattering so far counts for
    same_crossing: float = 0.1  # of a seed's length; so near to one of its hits, a track is at that very crossing
    sensor_gap: float = 0.1  # hits that differ in height by less than this share of a layer's depth lie in one sensor

    # Loopers. Where few come back, a track that seems to is more likely the mirror image of another from the beam.
    curling_turn: float = 1.0  # rad; a track that has turned so far, and ends early, could have come back
    returning_turn: float = 4.0  # rad; one that has turned so far has come back
    min_returning_share: float = 0.1  # of those that do; below it, no more of the event's tracks are followed round
    max_last_turn: float = 2.5  # rad between a track's last two hits, from which the fit could not start
    few_curlers: int = 10  # say nothing about that share

    # The wider search after a hole. Without it a track breaks at a hard scatter, and its outer part becomes a second.
    retry_min_gain: float = 1.0  # that a track must have gathered to deserve one
    retry_scattering: float = 25.0  # the variance that is added to the slopes, in usual scattering variances
    retry_qop_error: float = 0.4  # the relative error that is added to q/p
    retry_cost: float = 3.0  # is taken off the gain of a hit that is found in this way

    # Ambiguity resolution. Higher costs give fewer fakes, and lose short tracks.
    lost_hit_cost: float = 3.0  # of the hole that a candidate gets when a rival takes one of its hits
    min_hit_gain: float = -2.0  # a worse hit counts as this, so that it stays on its track unless a rival wants it
    convincing_gain: float = 8.0  # a candidate that beats its cost by this much keeps its hits from seeding others
    few_tracks: float = 10.0  # so few are weak evidence that the event holds more, and allow for few chance tracks
    min_noise_share: float = 0.02  # of the free hits, that is assumed even if candidates have them all
    max_chance_margin: float = 3.0  # the cost of a track's chances is raised by half, and by at most this much

    # Repeating a pass. It finds more tracks in dense events, and takes the pass's time again.
    few_hits: float = 30.0  # so few hits or tracks are no sign of high occupancy, and cost little to search
    marginal_seed_gain: float = 1.0  # a seed this close to its pass's cut is marginal
    min_marginal_share: float = 0.2  # a pass is repeated if more of its convincing candidates had such seeds
    max_share_left: float = 0.97  # and only if it left less than this share of the free hits

    # Reporting the limits on effort
    max_hidden_share: float = 0.1  # of an event's hits; if more may be of displaced tracks that were missed, say so
    few_hidden: float = 50.0  # hits that come on top of that, as one curling electron leaves so many


FINDER = FinderSettings()  # compiled code takes its fields in as constants
