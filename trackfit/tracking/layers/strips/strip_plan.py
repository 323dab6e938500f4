"""The tuned constants and the passes of the search through strips, and the plan that fits them to one detector.

The values are empirical, from a simulated spectrometer, barrels and telescopes. One set serves every detector.
"""

from typing import NamedTuple

import numpy as np

from trackfit.core.arrays import Floats, Ints, Records
from trackfit.detector.geometry import Geometry
from trackfit.detector.layers import CYLINDER, PLANE
from trackfit.propagation.navigation import NO_LAYER
from trackfit.tracking.layers.plan.probe_tracks import MAX_CROSSINGS, distance_from_beam, points_on_layers, shoot_probes


class StripSettings(NamedTuple):
    window_sigmas: float = 5.0  # of a window, across the strips and along them
    wide_window: float = 0.4  # hits of the background in one sigma. Such a window comes from what is assumed of
    wide_sigmas: float = 3.0  # the track, which has no tails, and so it is cut closer
    density_neighbours: int = 3  # the background density at a hit is that of so many on each side
    parallel: float = 0.005  # rad, within which two strips in one place measure the same coordinate
    # A step that turns a track by more is beyond the filter's linear range, so the filter starts again from there.
    linear_turn: float = 0.03
    linear_turn_in_planes: float = 0.7  # if they also have a field map: the range is wider, and a new start is dear
    nonlinearity: float = 0.3  # of the square of a smaller turn, which the filter adds to the error of the slopes
    young_hits: int = 12  # a track with more is determined, and its large steps are scatters
    max_restarts: int = 2  # for one hit
    close_layers: float = 8.0  # mm; a step along a strip can carry a track past a layer as near as this
    longer_steps: float = 4.0  # than the fit's, where a field map is smooth
    coarser_field: float = 30.0  # and so many times its tolerance, since the search needs far less precision
    rare_probes: float = 0.1  # so small a share of a layer's probes does not count for its place along the tracks
    rivals: int = 2  # candidates that one seed offers to the objective
    free_coordinates: float = 3.0  # so many of a track's coordinates gain nothing, since they only determine it
    crowding_cost: float = 4.0  # a track costs at least this times the logarithm of the free hits in a view,
    max_crowding_cost: float = 6.0  # but at most this, since more hits also lower every gain
    # With more hits in a view, true branches start lower and ghosts reach higher. By the logarithm of the excess:
    busy_view: float = 10.0
    busy_floor: float = 2.0  # `min_gain` falls this much
    busy_cost: float = 2.0  # the cost rises this much
    busy_holes: float = 1.0  # and `hole_scale` this much, or holes would look better than a track's first hits
    # The passes' `scattering` allows for tracks this many times softer than is typical, and shrinks if there are none.
    momentum_range: float = 10.0
    min_scattering_share: float = 0.3  # but slow kaons and protons need some of it
    max_beside_cosmic: int = 2  # an event with more tracks from the beam is a collision, and spared the dear search
    placed_share: float = 0.05  # of a strip's half length; where a track is less sure than this, the fit places it


STRIPS = StripSettings()


class StripPass(NamedTuple):
    cost: float  # the gain that a track must exceed
    beam_miss: float = 0.0  # by which tracks may miss the beam, in units of its distance from the nearest layer
    slope: float = 0.0  # of tracks born anywhere: against the line from the beam, or else their first layer's normal
    cost_share: float = 0.15  # in a short or coarse detector the cost is at most this share of a whole track's gain
    outward: bool = False  # with no beam, whether they leave the detector's centre, or else run its forward way
    crosses: bool = False  # whether they come from outside and cross a barrel, whatever its beam
    qop_scale: float = 0.35  # the width of q/p, in units of one over the lowest pT
    scattering: float = 1.0  # scales the scattering variance, since a track's momentum is measured late or never
    hole_scale: float = 1.0  # scales what a hole costs
    max_branches: int = 64  # of one seed
    max_lag: float = 8.0  # a branch is given up this far behind its seed's best
    min_gain: float = -12.0  # and below this gain
    rise: float = 1.5  # of that floor with each hit beyond the fourth, up to 0
    max_before: int = MAX_CROSSINGS  # layers that tracks cross before a seed's
    min_after: float = 0.4  # and those that they cross from it on, as a share of all
    linear_turn: float = 0.0  # `make_strip_plan` fills it in


FROM_A_BEAM = (
    # Stiff tracks with a hit on their first layer, then soft ones and those with holes, and then displaced ones.
    StripPass(
        cost=8.0,
        beam_miss=0.002,
        cost_share=0.6,
        qop_scale=0.25,
        scattering=8.0,
        max_lag=4.0,
        min_gain=-4.0,
        rise=1.0,
        max_before=0,
    ),
    StripPass(cost=6.0, beam_miss=0.004, scattering=15.0, max_lag=5.0, min_gain=-5.5, max_before=2),
    StripPass(cost=6.0, slope=0.05, scattering=4.0, max_branches=32, max_lag=4.0, min_gain=-4.5, min_after=0.6),
)
# Before a dipole, decays point nearly forward, and this pass would double the time for few more tracks.
AT_WIDE_ANGLES = StripPass(cost=7.0, slope=0.3, qop_scale=0.5, scattering=4.0, max_lag=6.0, min_gain=-9.0)
WIDE_SLOPE = 0.6
# In a barrel this comes before the displaced tracks, whose passes would take each half of a cosmic ray for one.
COSMIC_RAYS = StripPass(cost=8.0, slope=WIDE_SLOPE, cost_share=1.0, crosses=True, min_after=0.0)
# With no beam, it takes two more hits to determine a track, and so far more branches.
FROM_ANYWHERE = (
    # Tracks with no hole at ever wider angles. With holes, a narrow pass would take one view of a wide track.
    StripPass(cost=12.0, slope=0.02, cost_share=3.0, qop_scale=0.25, max_branches=256, hole_scale=5.0, max_before=0),
    StripPass(cost=10.0, slope=0.15, cost_share=2.0, max_branches=1024, hole_scale=5.0, max_before=0),
    StripPass(cost=8.0, slope=0.6, cost_share=1.0, max_branches=1024, hole_scale=5.0, max_before=0),
    # Then those with holes, soft ones, and what a test beam leaves: tracks that have lost two hits or more.
    StripPass(cost=12.0, slope=0.02, cost_share=3.0, qop_scale=0.25, max_branches=256),
    StripPass(cost=4.0, slope=0.6, cost_share=0.05, max_branches=1024),
    StripPass(cost=4.0, slope=0.6, scattering=30.0, max_branches=256),
    StripPass(cost=1.5, slope=0.02, rise=0.0),
)


SEEDING_LAYER = np.dtype([("layer", "i8"), ("before", "i8"), ("after", "f8")])  # as a pass cuts on them

NEIGHBOURS = np.dtype(
    [
        ("close", "i8", 2),  # the close layer below and the close layer above, or NO_LAYER
        ("gap", "f8"),  # to the nearest that is not close
    ]
)


class StripPlan(NamedTuple):
    passes: Records  # with the fields of StripPass, and `beam_miss` in mm
    seeding: Records  # the sensitive layers, in the order in which their hits seed tracks
    neighbours: Records  # of each layer
    geometry: Geometry
    beamless: Geometry  # the same, for tracks that cross the detector


def make_strip_plan(geometry: Geometry) -> StripPlan:
    layers, setup = geometry.layers, geometry.setup
    sensitive = np.flatnonzero(layers.is_sensitive)
    points = points_on_layers(layers[sensitive], np.random.default_rng(0))
    is_spectrometer = geometry.field.grid.is_map and np.all(layers.kind[sensitive] == PLANE)
    passes = list(FROM_A_BEAM if setup.has_beam else FROM_ANYWHERE)
    if setup.has_beam and not is_spectrometer:
        passes.append(AT_WIDE_ANGLES)
    if setup.surrounds and setup.has_beam:
        passes.insert(sum(cuts.slope == 0.0 for cuts in passes), COSMIC_RAYS)
    if setup.surrounds and not setup.has_beam:
        # In a barrel no direction is special, and a narrow pass would take only the axial strips of a steep track.
        passes = [cuts for cuts in passes if cuts.slope >= WIDE_SLOPE]
        passes = [cuts._replace(outward=outward) for cuts in passes for outward in (False, True)]
    rows = np.rec.array(passes, np.dtype(list(StripPass.__annotations__.items()), align=True))
    rows.linear_turn = STRIPS.linear_turn_in_planes if is_spectrometer else STRIPS.linear_turn
    if setup.has_beam and geometry.field.grid.peak > 0.0:
        softness = (setup.typical_momentum / (STRIPS.momentum_range * setup.min_pt)) ** 2
        rows.scattering *= np.clip(softness, STRIPS.min_scattering_share, 1.0)
    rows.beam_miss *= distance_from_beam(setup, points)
    rows.cost = np.minimum(rows.cost, rows.cost_share * max(_gain_of_a_whole_track(layers[sensitive]), 4.0))

    grid = geometry.field.grid.copy()
    grid["longest_step"] *= STRIPS.longer_steps
    grid["tolerance"] *= STRIPS.coarser_field
    searched = geometry._replace(field=geometry.field._replace(grid=grid))
    beamless = searched._replace(setup=setup.copy())
    beamless.setup.has_beam = False
    return StripPlan(rows, _seeding_layers(geometry, sensitive, points), _neighbours(geometry), searched, beamless)


def _seeding_layers(geometry: Geometry, sensitive: Ints, points: Floats) -> Records:
    """With a beam, probe tracks show how many layers come before each and after it. Point k lies on layer k mod n."""
    setup, rows = geometry.setup, np.zeros(len(sensitive), SEEDING_LAYER)
    rows["layer"], rows["after"] = sensitive, 1.0
    offsets = points - setup.beam_center
    progress = np.linalg.norm(offsets, axis=1) if setup.has_beam or setup.surrounds else offsets @ setup.forward
    earliest = [progress[place :: len(sensitive)].min(initial=np.inf) for place in range(len(sensitive))]
    if setup.has_beam:
        crossed = shoot_probes(geometry, points, 0.0, np.random.default_rng(0))["layer"]
        lengths = np.sum(crossed != NO_LAYER, axis=1)
        for row in rows:
            probes, before = np.nonzero(crossed == row["layer"])
            if len(probes):
                row["before"] = np.quantile(before, STRIPS.rare_probes, method="lower")
                row["after"] = np.quantile(1.0 - before / lengths[probes], 1.0 - STRIPS.rare_probes)
    rows = rows[np.argsort(earliest, kind="stable")]
    if not (setup.has_beam or setup.surrounds):
        rows["before"] = np.arange(len(rows))
    return rows


def _gain_of_a_whole_track(layers: Records) -> float:
    """Roughly, if it is alone in its event, and has one coordinate on each layer, of which four determine it."""
    widths = np.where(
        layers.kind == PLANE, 2.0 * layers.high_u, np.where(layers.kind == CYLINDER, layers.level, layers.high_v)
    )
    return float(np.mean(np.log(widths / (10.0 * layers.sigma_u)))) * max(len(layers) - 4, 1)


def _neighbours(geometry: Geometry) -> Records:
    levels, rows = geometry.layers.level, np.zeros(len(geometry.layers), NEIGHBOURS)
    is_close = np.diff(levels) < STRIPS.close_layers
    is_close[geometry.stack_starts[1:-1] - 1] = False
    rows["close"], below = NO_LAYER, np.flatnonzero(is_close)
    rows["close"][below + 1, 0], rows["close"][below, 1] = below, below + 1
    gaps = np.abs(levels[:, None] - levels)
    rows["gap"] = np.min(gaps, axis=1, where=gaps >= STRIPS.close_layers, initial=geometry.setup.extent)
    return rows
