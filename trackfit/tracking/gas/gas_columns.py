"""The columns that only tracks in gas have: species, energy, range and loss."""

import numpy as np

from trackfit.core.arrays import Floats, Records
from trackfit.detector import stopping
from trackfit.detector.gas import FIRST_LISTED, FITTED, LOOSE, Volume
from trackfit.propagation.gas_motion import FITTED_POWER
from trackfit.tracking.gas.knots import RATE, Spirals, knots_of
from trackfit.tracking.track_records import SMALLEST_QOP


def _measured_loss(spirals: Spirals, rigidity: Floats) -> tuple[Floats, Floats]:
    """The share of momentum lost per mm at the start, and its error: as fitted, or else from end to end."""
    tracks, qop = spirals.tracks, spirals.knots["qop"]
    per_rate = np.where(tracks["species"] == FITTED, rigidity**-FITTED_POWER, np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):
        slowing = 1.0 - (qop[tracks["first"]] / qop[tracks["stop"] - 1]) ** FITTED_POWER
        end_to_end = np.maximum(slowing, 0.0) / (FITTED_POWER * tracks["length"])
    loss = np.where(tracks["species"] == LOOSE, end_to_end, spirals.knots["rate"][tracks["first"]] * per_rate)
    return loss, np.sqrt(tracks["covariance"][:, RATE, RATE]) * per_rate


def gas_columns(
    volume: Volume, names: list[str], spirals: Spirals, rows: Records, misfits: Floats
) -> dict[str, np.ndarray]:
    """`names` are those of the compiled species."""
    tracks, species = spirals.tracks, spirals.tracks["species"]
    rigidity = 1.0 / np.maximum(np.abs(rows["qop"]), SMALLEST_QOP)
    precision = rows["sigma_qop"] * rigidity  # of the momentum, as a share
    is_known = (species >= FIRST_LISTED) & (rows["charge"] != 0) & volume.medium.has_species
    mass = np.where(is_known, volume.species["mass"][species], np.nan)
    momentum = rigidity * volume.species["charge"][species]
    energy_per_share = momentum**2 / np.hypot(momentum, mass)

    (loss, sigma_loss), power = _measured_loss(spirals, rigidity), np.zeros(len(rows))
    with np.errstate(divide="ignore", invalid="ignore"):
        reach = 1.0 / (FITTED_POWER * loss)
        sigma_reach = reach * sigma_loss / loss
    for kind in np.unique(species[is_known]):
        own, logs = is_known & (species == kind), volume.log_rates[kind]
        at = (np.log(rigidity[own]), np.log(stopping.RIGIDITIES))
        loss[own], power[own] = np.exp(np.interp(*at, logs)), np.interp(*at, np.gradient(logs, stopping.LOG_STEP))
        reach[own] = np.exp(np.interp(*at, np.log(stopping.ranges(logs))))
        sigma_reach[own], sigma_loss[own] = precision[own] / loss[own], np.abs(power * loss * precision)[own]
    dedx, dedx_power = loss * energy_per_share, power + 2.0 - momentum**2 / (momentum**2 + mass**2)

    places, owners = knots_of(tracks)
    charge = np.bincount(owners, spirals.knots["charge"][places], len(tracks))
    return {
        "species": np.array(names)[np.where(rows["charge"] != 0, species, FITTED)],
        "mass": mass,
        "rigidity": rigidity,
        "sigma_rigidity": precision * rigidity,
        "kinetic_energy": stopping.kinetic_energy(momentum, mass),
        "sigma_kinetic_energy": precision * energy_per_share,
        "range": reach,
        "sigma_range": sigma_reach,
        "dedx": dedx,
        "sigma_dedx": np.abs(dedx_power) * precision * dedx,
        "loss_rate": loss,
        "sigma_loss_rate": sigma_loss,
        "length": tracks["length"].copy(),
        "total_charge": charge.astype(np.float64),
        **{f"misfit_{name}": misfits[:, np.equal(names, name)].min(axis=1) for name in dict.fromkeys(names)},
    }
