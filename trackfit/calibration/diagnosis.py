"""Whether the hits contradict a description beyond doubt, and what is likeliest wrong with it.

A false alarm is worse than none. So a rival description, which differs in one named way, must explain the hits far
better. Rivals have no dead layers, noise, tails or smaller errors to offer, and more material alone is no finding.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from trackfit.calibration.annealing import Annealed, anneal, best_blurred, lost_layers
from trackfit.calibration.constants import Constants, freedom_of
from trackfit.calibration.fitting.beam_fit import fit_beam
from trackfit.calibration.fitting.elimination import in_columns, track_chi2s, trust_in, trusted
from trackfit.calibration.fitting.readings import dots
from trackfit.calibration.fitting.variance_fit import MATERIAL
from trackfit.calibration.sample import Found, clustered, find
from trackfit.calibration.symptoms import HARMLESS, MIN_EVENTS, Symptoms, beam_misses
from trackfit.core.errors import TrackfitError
from trackfit.core.table import Table
from trackfit.detector.description import Detector
from trackfit.detector.layers import PLANE
from trackfit.propagation.navigation import NO_LAYER

SAMPLE_HITS, MAX_SAMPLE_HITS = 6000, 40_000
MIN_TRACKS = 50  # that a finding rests on
MIN_GAIN_PER_HIT = 2.0  # on a rival's tracks; chance tracks with wide errors gain less
MIN_DROP = 300.0  # by which a rival must lower the objective
PROMISING_DROP, WEAKER_DROP, STRONGER_DROP = 0.02, 0.05, 0.25  # and the shares of its own objective, by its kind
MISALIGNED_CHI2, TOO_FINE_CHI2 = 2.5, 4.0  # per degree of freedom, from that cause alone
TOO_FINE = 2.5  # the factor by which a resolution must be too small
EXPLAINED = 0.6  # the share of the hits that wider errors must put on tracks, since they also join unrelated ones
WEAKER, STRONGER, TRIAL_FIELD = 0.1, 10.0, 2.0  # factors, and T
MORE_HITS = 1.4  # a stronger field must put this many times the hits on tracks; it may else only shrink the errors
DIFFUSE = 5.0, 0.1  # tracks from a region so many times the beam's size, plus so many mm, have another source
# The chi2 that a wrong shape of the field must explain, for each track and for each degree of freedom. A dipole's
# explains nearly all of the bending coordinate's, and a solenoid that only weakens toward its ends far less.
SHAPE_DROP, SHAPE_SHARE = 0.7, 0.2

WRONG_SHAPE = "the tracks do not bend alike all along, as behind a dipole. Give a detector file with a field.map."
CALIBRATE = "`trackfit calibrate HITS --detector FILE -o NEW.toml` mends this, as does calibrate=True or --calibrate."


class Finding(NamedTuple):
    objective: float  # of the rival
    text: str


def diagnose(hits: Table, detector: Detector, symptoms: Symptoms) -> str | None:
    """What is wrong with the layers or the field, and what mends it."""
    table = clustered(_sample_of(hits, detector), detector)
    given = find(table, detector, detector)
    findings: list[Finding] = []
    for rivals in (_wrong_fields(given), _wrong_layers(given, symptoms)):
        with suppress(TrackfitError, np.linalg.LinAlgError):  # a rival that cannot be searched or fitted is none
            findings += rivals
    return min(findings).text if findings else None


def _sample_of(hits: Table, detector: Detector) -> Table:
    """The first events. Each rival searches them again, so of a vast event only a wedge about the axis is kept."""
    first, layer = hits.first_events(SAMPLE_HITS), detector.geometry.layers[0]
    if first.offsets[-1] <= MAX_SAMPLE_HITS:
        return first
    offsets = np.column_stack([first[axis] for axis in "xyz"]) - layer.center
    rows = np.sort(np.argsort(np.arctan2(offsets @ layer.axis_v, offsets @ layer.axis_u))[:MAX_SAMPLE_HITS])
    return Table(first.events, np.searchsorted(rows, first.offsets), {key: first[key][rows] for key in first.columns})


def diagnose_beam(tracks: Table, detector: Detector) -> str | None:
    """A beam is misplaced if the tracks come from a place far from it. One that is wider than described is not."""
    beam, setup = beam_misses(tracks, detector), detector.geometry.setup
    if beam is None or np.count_nonzero(tracks.counts) < MIN_EVENTS:
        return None
    fitted = fit_beam(*beam, setup.beam_sigma**2, is_free=True)
    if np.any(np.sqrt(fitted.variances) > DIFFUSE[0] * setup.beam_sigma + DIFFUSE[1]):
        return None
    variances = np.maximum(fitted.variances, setup.beam_sigma**2)
    if beam.misfit(np.zeros(3), variances) < HARMLESS.beam_misfit * max(beam.misfit(fitted.shift, variances), 1.0):
        return None
    shift = np.where(np.abs(fitted.shift) > np.sqrt(variances / MIN_EVENTS), fitted.shift, 0.0)
    place = ", ".join(f"{value:.3g}" for value in setup.beam_center + shift)
    return f"the tracks come from ({place}) mm, which is {np.linalg.norm(shift):.2g} mm from its beam. {CALIBRATE}"


def _is_far_better(rival: Found, given: Found, share: float) -> bool:
    is_real = len(rival.chosen) >= MIN_TRACKS and -rival.objective > MIN_GAIN_PER_HIT * rival.on_tracks.sum()
    return is_real and given.objective - rival.objective > max(MIN_DROP, -share * rival.objective)


def _wrong_fields(given: Found) -> Iterator[Finding]:
    """Hits show only curvatures, so a wrong strength shows only in how much the tracks scatter for their momenta."""
    detector, advice = given.detector, "Check its value and its unit, T, and give it with field= or --field."

    def with_field(field: dict) -> Found:
        rival = detector.changed(field=field)
        return find(given.table, rival, rival)

    def finds_more(rival: Found) -> bool:
        return _is_far_better(rival, given, STRONGER_DROP) and rival.on_tracks.sum() > MORE_HITS * given.on_tracks.sum()

    peak, layers = detector.geometry.field.grid.peak, detector.geometry.layers
    if not peak:
        is_axial = np.abs(layers.axis[0]) > 0.9
        for axis in np.flatnonzero(~is_axial if (layers.kind == PLANE).all() else is_axial):
            if finds_more(rival := with_field({"uniform": (TRIAL_FIELD * np.eye(3)[axis]).tolist()})):
                finding = f"it has no field, but the tracks bend as in one along {'xyz'[axis]}."
                yield Finding(rival.objective, f"{finding} Give the field in T, with field= or --field.")
        return
    if finds_more(rival := with_field(_scaled(detector, STRONGER))):
        yield Finding(rival.objective, f"the tracks bend far too much for its field of {peak:.3g} T. {advice}")
    rival = with_field(_scaled(detector, WEAKER))
    is_better = layers.thickness.any() and _is_far_better(rival, given, WEAKER_DROP)
    # Slow, heavy particles also scatter more than their momenta suggest, but not by this much.
    if is_better and rival.objective < with_field(_scaled(detector, np.sqrt(WEAKER))).objective:
        finding = f"the tracks scatter as if its field of {peak:.3g} T were ten or more times too strong."
        yield Finding(rival.objective, f"{finding} {advice} If it is right, the layers have far more material.")


def _scaled(detector: Detector, factor: float) -> dict:
    if detector.field.map is None:
        return {"uniform": (factor * np.array(detector.field.uniform)).tolist()}
    columns = detector.field.map.items()
    return {"map": {name: (factor ** name.startswith("b") * np.array(values)).tolist() for name, values in columns}}


def _wrong_layers(given: Found, symptoms: Symptoms) -> Iterator[Finding]:
    """A calibration takes time and compilation, so it is tried only if wider errors promise something."""
    detector = given.detector
    blurred = (
        best_blurred(given, detector, own) for own in (detector.geometry.layers.is_sensitive, lost_layers(given))
    )
    if symptoms.misfit < HARMLESS.misfit and not any(_is_promising(rival, given) for rival in blurred):
        return
    annealed = anneal(given.table, detector, freedom_of(detector, ["modules"]))
    if annealed is not None and _is_far_better(annealed.found, given, PROMISING_DROP):
        if has_wrong_shape(annealed):
            yield Finding(annealed.found.objective, WRONG_SHAPE)
        elif text := _misalignment(annealed) or _too_fine(annealed):
            yield Finding(annealed.found.objective, f"{text}. {CALIBRATE}")


def _is_promising(rival: Found, given: Found) -> bool:
    return len(rival.chosen) >= MIN_TRACKS and given.objective - rival.objective > -PROMISING_DROP * rival.objective


def has_wrong_shape(annealed: Annealed) -> bool:
    """Whether the residuals follow q/p, as they do where the true field ends between the layers.

    Each layer is let move along the bending, in proportion to q/p. Calibration has taken that for scattering.
    """
    (fitted, found), (nodes, readings, batches) = annealed, annealed.found.equations
    geometry, qops = found.detector.geometry, np.nan_to_num(found.tracked.rows["qop"][found.chosen])
    if geometry.field.grid.is_map or not qops.any() or len(qops) < MIN_TRACKS:
        return False
    at = nodes[readings["node"]]
    bends = dots(readings["gradient"], np.cross(at["direction"], geometry.field.grid.uniform)) * qops[at["track"]]
    design = in_columns(bends[:, None], readings["layer"] - NO_LAYER, len(geometry.layers) + 1)
    weights = found.weights(fitted.constants.variances)
    trust = trust_in(track_chi2s(batches, weights, fitted.residuals[1]), weights.ndfs)
    weighted = design.T @ trusted(weights, trust)
    target = weighted @ fitted.residuals[1]
    drop = target @ np.linalg.pinv((weighted @ design).toarray(), 1e-9, hermitian=True) @ target
    needed = max(SHAPE_DROP * len(qops), SHAPE_SHARE * np.concatenate(weights.ndfs).sum())
    return bool(drop > needed + 3.0 * len(geometry.layers))


def misalignment_factor(annealed: Annealed) -> float:
    """By which the given alignment raises chi2 above that of the fitted one."""
    fitted, found = annealed
    variances = fitted.constants.variances
    before, after = (found.misfit(residuals, variances) for residuals in fitted.residuals)
    return before / max(after, 0.1)


def _misalignment(annealed: Annealed) -> str | None:
    fitted, found = annealed
    given = Constants.of(fitted.constants.given)
    variances = np.maximum(given.variances, fitted.constants.variances)  # wide errors may cover a misalignment
    if min(misalignment_factor(annealed), found.misfit(fitted.residuals[0], variances)) < MISALIGNED_CHI2:
        return None
    readings, numbers = found.equations.readings, given.given.layer_numbers
    on_layers = np.flatnonzero(readings["layer"] >= 0)
    squares = np.bincount(
        readings["layer"][on_layers], np.diff(fitted.residuals, axis=0)[0, on_layers] ** 2, len(variances)
    )
    sizes = np.sqrt(squares / np.maximum(found.on_tracks, MIN_TRACKS))
    return f"its layers are misaligned, by up to {sizes.max():.2g} mm on layer {numbers[np.argmax(sizes)]}"


def _too_fine(annealed: Annealed) -> str | None:
    fitted, found = annealed
    if found.on_tracks.sum() < EXPLAINED * found.counts().sum():
        return None
    given, asked = Constants.of(fitted.constants.given).variances, fitted.constants.variances
    variances = np.column_stack([given[:, :MATERIAL], np.maximum(given, asked)[:, MATERIAL]])
    is_used = found.on_tracks >= MIN_TRACKS
    surely = np.maximum(asked - 3.0 * fitted.variance_errors, 0.0)[is_used, :MATERIAL] / given[is_used, :MATERIAL]
    if surely.max(initial=0.0) < TOO_FINE**2 or found.misfit(fitted.residuals[1], variances) < TOO_FINE_CHI2:
        return None
    factor = np.sqrt(np.median((asked[is_used, :MATERIAL] / given[is_used, :MATERIAL])[surely >= TOO_FINE**2]))
    return f"hits lie {factor:.2g} times further from their tracks than their errors allow"
