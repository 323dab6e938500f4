"""The tuned constants of the finders of secondary vertices, V0s and kinks. Lengths are in mm and angles in rad.

The prior odds are set so that about 19 vertices in 20 are real in proton collisions simulated with Geant4. The cuts
trade lost decays against false ones, and the limits on work bound the time where most tracks meet by chance.
"""

from typing import NamedTuple


class SecondarySettings(NamedTuple):
    # Which tracks count as displaced
    loose_chi2: float = 4.0  # above which a decay may take a primary vertex's track, as a short-lived K0S needs
    max_uncrowded: int = 300  # tracks in an event, up to which such short decays can stand out from chance
    max_for_photons: int = 1000  # and up to which a conversion may take tracks that fit a primary vertex well
    soft_chi2: float = 20.0  # to a primary vertex, below which a track of unknown momentum is taken to be soft
    wide_share: float = 0.02  # the weight of the tail of a collision's tracks that scatter far beyond their errors
    missed_share: float = 0.14  # of soft tracks that cross a layer, that are found with no hit there
    late_birth_share: float = 0.5  # of displaced tracks, that are born beyond a layer
    decay_density_share: float = 0.25  # of `decay_density`, which is overstated to avoid false primary vertices
    thinning_miss: float = 1.5  # from the beam spot, beyond which other displaced tracks thin out

    # Pairs
    pair_chi2: float = 16.0  # of one degree of freedom, above which two tracks do not meet
    before_perigee: float = 10.0  # how far a vertex may lie before a track's perigee
    after_first_hit: float = 4.0  # and how far after its first hit
    max_overshoot: float = 100.0  # and how much further, within its errors, where tracks only touch
    photon_dip: float = 0.04  # by which the cosines of a conversion's two tracks to the field may differ
    same_momentum: float = 0.15  # difference over sum, below which tracks back to back are one particle's
    same_cosine: float = 0.95  # of the angle by which those may differ from back to back
    crossing_slack: float = 20.0  # between where two tracks cross in projection and where they meet in space
    max_partners: int = 256  # the next displaced tracks along the beam with which each is paired
    max_approaches: int = 64  # that are kept for one track

    # Candidates of more tracks
    joining_chi2: float = 12.0  # by which a further track may raise the vertex's chi2
    same_point_chi2: float = 9.0  # of the distance between two approaches that may be one vertex
    min_pair_gain: float = -3.0  # a pair with a lower net gain is not grown, as further tracks would hardly save it
    further_track_loss: float = 2.0  # how much less a further track is expected to gain than the better of the pair
    large_vertex: int = 6  # a candidate of so many tracks is not built again from each of its pairs
    fits_per_track: int = 24  # a limit on the work, on average over the displaced tracks
    entries_per_track: int = 16  # a like limit on the candidates that hold a track
    trials_per_fit: int = 8  # trials of a further track that take about as long as one fit

    # The likelihood of a decay; costs and the bonus are logs of prior odds
    decay_cost: float = 5.5  # per track of its collision
    decay_angle: float = 0.03  # from the line of flight, within which the density of daughters stops rising
    hard_pt: float = 4.0  # GeV, above which the tracks of a vertex are hard enough for a heavy particle's decay
    hard_odds: float = 5.0  # by which a meeting of hard tracks is likelier a decay than one of soft tracks
    like_charges_cost: float = 0.5  # for a pair of the same charge
    v0_bonus: float = 5.7  # for a neutral pair that points back to its parent, per track of that
    v0_flight: float = 100.0  # per GeV of their momentum, below which V0s grow rarer; a K0S flies 54 mm per GeV
    v0_angle: float = 0.15  # between a V0's two tracks, within which their density stops rising
    orphan_cost: float = 0.7  # of a vertex with no parent
    neutral_bonus: float = 4.3  # for such a vertex of two opposite charges
    min_opening_angle: float = 0.05  # that is expected of its tracks, and between a flight and the beam
    forward_sine: float = 0.2  # of the angle to the beam, within which the density of tracks stops rising
    min_pointing_error: float = 1e-4  # keeps the gain from pointing finite
    min_without_pointing: int = 4  # so many tracks make a vertex whichever way they fly
    min_extent: float = 100.0  # over which vertices are taken to spread where there is no primary vertex
    min_kick: float = 0.1  # GeV across its flight that a vertex gives its tracks; a narrower bunch is likelier a beam

    # Interactions in material
    eta_range: float = 6.0  # over which particles spread evenly
    nuclear_bonus: float = 0.7  # per radiation length
    nuclear_angle: float = 0.5  # from the line of flight, within which the density of products stops rising
    densest_material: float = 0.05  # radiation lengths per mm; a vertex that needs more is not looked up

    # Flight and V0s
    n_parents: int = 6  # primary vertices that are tried on each side along the beam
    min_flight_significance: float = 3.0  # standard deviations between a decay and its parent
    pointing_chi2: float = 20.0  # of two degrees of freedom, below which a decay points back to its parent
    max_v0_angle: float = 1.0  # between a V0's flight and its momentum
    species_pull: float = 4.0  # standard deviations within which a mass names a species
    min_mass_error: float = 1e-3  # GeV, in that pull

    # Kinks
    max_mothers: int = 2048  # that are tested for each daughter, from the outermost inward
    max_kink_fits: int = 16  # of those that are fitted
    kink_chi2: float = 9.0  # of one degree of freedom
    min_kink_significance: float = 5.0  # of the angle; a smaller one is scattering in a track found in two pieces
    min_straight_kink: float = 0.03  # with no momentum measured, scattering may be far above its typical size
    kink_clearance: float = 1.5  # errors by which a smaller kink must lie clear of both tracks' hits
    kink_slack: float = 3.0  # by which a kink may lie before the mother's last hit, or after the daughter's first
    min_radius_ratio: float = 0.8  # of the daughter's first hit to the mother's last, about the beam
    endpoint_sigmas: float = 8.0  # errors at a track's start by which its endpoint may be off
    end_slope_factor: float = 4.0  # the variance of a direction at a track's end, over that at its start


SETTINGS = SecondarySettings()
