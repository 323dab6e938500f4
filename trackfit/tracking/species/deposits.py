"""What the hits' deposits say of a track's species. All is in logs, so that an unknown scale is an unknown zero."""

from math import log

import numpy as np

from trackfit.core.arrays import Floats, Ints, Record, Records
from trackfit.core.jit.kernel import kernel
from trackfit.core.units import ELECTRON_MASS, MUON_MASS
from trackfit.detector.geometry import Geometry
from trackfit.detector.materials import BETHE_GEV_PER_MM, EV, density_effect, stopping_power
from trackfit.tracking.fitting.rerun import Grouped
from trackfit.tracking.species.evidence import (
    SIGMA_PER_DEVIATION,
    density,
    events_of,
    has_momentum,
    judged_by_the_others,
    medians,
    momentum_doubt,
)
from trackfit.tracking.species.species_settings import SPECIES
from trackfit.tracking.track_records import SMALLEST_QOP

BETA_GAMMAS = np.geomspace(0.05, 1e4, 100)
AT_MINIMUM = 3.5  # the beta gamma of a minimum-ionising particle
USUAL_SENSOR = 0.35  # mol/cm³ times mm of electrons in 0.3 mm of silicon, for layers that state no thickness
SLANT_POWER = 1.07  # the most probable deposit grows a little faster than the path
SCALES = np.arange(-3.2, 0.8, 0.05)  # that are tried, about the one that the first species would ask for


def typical_sensor(layers: Records) -> Records:
    """The sensitive layer of median density, in a list; or an empty list."""
    layers = np.asarray(layers)
    sensors = layers["is_sensitive"].nonzero()[0]
    order = layers["electron_density"][sensors].argsort(kind="stable")
    return layers.take(sensors[order[len(order) // 2 :][:1]])


def deposit_evidence(
    charges: Floats, geometry: Geometry, grouped: Grouped, rows: Records, offsets: Ints, masses: Floats, logs: Floats
) -> tuple[Floats, Floats]:
    """The log-likelihoods, as tracks x species. Also each track's dE/dx and its error, or NaN where not measured.

    `logs` holds all other evidence. Unless the layers give their `mip_charge`, each event learns its own scale.
    """
    evidence, dedx, layers = np.zeros(logs.shape), np.full((2, len(rows)), np.nan), geometry.layers
    is_usable = np.append(has_momentum(rows), False)  # the last is for noise
    links, on_layers = grouped.links, grouped.hits["layer"][grouped.links["hit"]]
    is_used = (links["weight"] > 0.5) & is_usable[links["track"]] & (charges[links["hit"]] > 0.0) & (on_layers >= 0)
    if not is_used.any():
        return evidence, dedx
    tracks, owners = np.unique(links["track"][is_used], return_inverse=True)
    events = events_of(tracks, offsets)
    raw, on_layers = np.log(charges[links["hit"][is_used]]), on_layers[is_used]
    sensor = typical_sensor(layers).view(np.recarray)[0]
    deposits = raw - SLANT_POWER * np.log(links["slant"][is_used])
    expected, errors = _expected(sensor, rows.take(tracks), masses)

    is_given = layers["mip_charge"][layers["is_sensitive"]].all()
    if is_given:
        deposits -= np.log(layers["mip_charge"][on_layers])
    else:
        groups = events[owners] * (layers["group"].max() + 1) + layers["group"][on_layers]
        deposits = _equalised(deposits, owners, np.unique(groups, return_inverse=True)[1], expected[:, 0])
    means, sigmas = _track_means(deposits, owners, events)
    zeros, errors = means[:, None] - expected, np.hypot(errors, sigmas[:, None])
    if is_given:
        own, scales, var_scales = np.log(density(zeros, errors)), np.zeros(len(tracks)), np.zeros(len(tracks))
    else:
        grids = medians(zeros[:, 0], events, events[-1] + 1)[:, None] + SCALES
        own, weights = judged_by_the_others(zeros, errors, logs[tracks], events, grids)
        scales = np.sum(weights * grids, axis=1)
        scales, var_scales = scales[events], np.sum(weights * (grids - scales[:, None]) ** 2, axis=1)[events]

    # Charges that are all alike come from a binary read-out.
    differs = raw != medians(raw, events[owners], events[-1] + 1)[events[owners]]
    varies = np.bincount(events[owners], differs)[events] > 0
    evidence[tracks[varies]] = own[varies]
    is_measured = varies & (var_scales < SPECIES.known_scale**2)
    measured = stopping_power(AT_MINIMUM * MUON_MASS, MUON_MASS, sensor) * np.exp(means - scales)
    dedx[:, tracks[is_measured]] = np.array([measured, measured * np.sqrt(sigmas**2 + var_scales)])[:, is_measured]
    return evidence, dedx


def _expected(sensor: Record, rows: Records, masses: Floats) -> tuple[Floats, Floats]:
    """Landau's most probable deposit over that at the minimum, as tracks x species, and the errors of its log."""
    at, curve = np.log(BETA_GAMMAS), _landau_curve(sensor, BETA_GAMMAS)
    own = -np.log(np.maximum(np.abs(rows["qop"]), SMALLEST_QOP)[:, None] * masses)
    errors = np.hypot(np.interp(own, at, np.gradient(curve, at)) * momentum_doubt(rows)[:, None], SPECIES.deposit_error)
    return np.interp(own, at, curve) - np.interp(np.log(AT_MINIMUM), at, curve), errors


@kernel
def _landau_curve(sensor: Record, beta_gammas: Floats) -> Floats:
    """The log of the most probable deposit, but for a constant."""
    electrons = sensor.electron_density * sensor.thickness * sensor.second_share or USUAL_SENSOR
    width, curve = 0.5 * BETHE_GEV_PER_MM * electrons, np.empty(len(beta_gammas), np.float64)
    for k, beta_gamma in enumerate(beta_gammas):
        square = beta_gamma**2
        bracket = log(2.0 * ELECTRON_MASS * width * (1.0 + square) / (sensor.excitation * EV) ** 2) + 0.2
        bracket -= square / (1.0 + square) + density_effect(square, sensor)
        curve[k] = log(max(bracket, 1.0) * (1.0 + 1.0 / square))
    return curve


def _equalised(deposits: Floats, owners: Ints, groups: Ints, usual: Floats) -> Floats:
    """Bring an event's groups of layers to one scale: first as if all tracks were usual, then within each track."""
    n_groups = groups.max() + 1
    deposits = deposits - medians(deposits - usual[owners], groups, n_groups)[groups]
    return deposits - medians(deposits - medians(deposits, owners, len(usual))[owners], groups, n_groups)[groups]


def _track_means(deposits: Floats, owners: Ints, events: Ints) -> tuple[Floats, Floats]:
    """Each track's mean deposit, with Landau's tail capped, and its error by the spread in the whole event."""
    middles, counts = medians(deposits, owners, len(events)), np.bincount(owners)
    deviations, hit_events = deposits - middles[owners], events[owners]
    unbiased = np.abs(deviations) * np.sqrt(counts / np.maximum(counts - 2.0, 0.5))[owners]  # a median lies on its hits
    widths = np.maximum(SIGMA_PER_DEVIATION * medians(unbiased, hit_events, events[-1] + 1), SPECIES.min_deposit_width)
    cap = SPECIES.deposit_clip * widths[hit_events]
    return middles + np.bincount(owners, np.clip(deviations, -cap, cap)) / counts, widths[events] / np.sqrt(counts)
