"""Pair tracks with true particles, and found vertices with true ones. Tables here are flat, with a column `event`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from trackfit.core.arrays import Bools
from trackfit.core.units import PERIGEE

HIT, TRACK, PARTICLE = ["event", "hit_id"], ["event", "track_id"], ["event", "particle_id"]
POSITION = ["x", "y", "z"]


def match_tracks(labels: pd.DataFrame, truth: pd.DataFrame, rule: Mapping[str, Any]) -> pd.DataFrame:
    """A row for each pair of a track and a particle that share enough hits; those that share most come first."""
    truth = truth[truth.particle_id >= 0]
    truth = truth.assign(weight=truth.get("weight", 1.0), n_true=truth.groupby(PARTICLE).hit_id.transform("size"))
    labels = labels.assign(n_found=labels.groupby(TRACK).hit_id.transform("size"))
    together = labels.merge(truth[[*HIT, "particle_id", "weight", "n_true"]], on=HIT)
    groups = together.groupby([*TRACK, "particle_id", "n_found", "n_true"], as_index=False)
    pairs = groups.weight.agg(n_shared="size", weight="sum")
    is_pure = (pairs.n_shared > rule["purity"] * pairs.n_found) & (pairs.n_found > 1)
    is_complete = pairs.n_shared > rule["completeness"] * pairs.n_true
    return pairs[is_pure & is_complete].sort_values("n_shared", ascending=False, kind="stable")


def is_among(rows: pd.DataFrame, others: pd.DataFrame, keys: list[str]) -> Bools:
    return pd.MultiIndex.from_frame(rows[keys]).isin(pd.MultiIndex.from_frame(others[keys]))


def judged_tracks(labels: pd.DataFrame, tracks: pd.DataFrame | None, pairs: pd.DataFrame) -> pd.DataFrame:
    """Every track that has hits, with its particle (or -1) and whether a better track has that particle already."""
    best = pairs.drop_duplicates(TRACK)
    judged = labels[TRACK].drop_duplicates().merge(best[[*TRACK, "particle_id"]], how="left", on=TRACK)
    judged["particle_id"] = judged.particle_id.fillna(-1).astype(np.int64)
    judged["is_fake"] = judged.particle_id < 0
    judged["is_duplicate"] = is_among(judged, best[best.duplicated(PARTICLE)], TRACK)
    if tracks is not None:
        kept = [name for name in ("px", "py", "pz", "phi", "theta", "qop") if name in tracks]
        judged = judged.merge(tracks[[*TRACK, *kept]], how="left", on=TRACK)
    return with_kinematics(judged)


def judged_particles(particles: pd.DataFrame, tracks: pd.DataFrame | None, pairs: pd.DataFrame) -> pd.DataFrame:
    """Every particle, with its best track (or -1) and that track's residuals and pulls, which are NaN if not fitted."""
    judged = particles.merge(pairs.drop_duplicates(PARTICLE)[[*PARTICLE, "track_id"]], how="left", on=PARTICLE)
    judged["track_id"] = judged.track_id.fillna(-1).astype(np.int64)
    judged["is_found"] = judged.track_id >= 0
    if tracks is None:
        return with_kinematics(judged)
    fits = judged[TRACK].merge(tracks, how="left", on=TRACK)
    names = [name for name in PERIGEE if f"true_{name}" in judged and name in tracks and tracks[name].notna().any()]
    judged["is_fitted"] = judged.is_found & np.isfinite(fits[names]).all(axis=1)
    for name in names:
        residual = (fits[name] - judged[f"true_{name}"]).where(judged.is_fitted)
        if name == "phi":
            residual = np.mod(residual + np.pi, 2 * np.pi) - np.pi
        if name == "qop":
            judged["residual_p_relative"] = -residual / fits.qop
        else:
            judged[f"residual_{name}"] = residual
        if f"sigma_{name}" in fits:
            judged[f"pull_{name}"] = residual / fits[f"sigma_{name}"]
    return with_kinematics(judged)


def with_kinematics(rows: pd.DataFrame) -> pd.DataFrame:
    """Add p, pt, eta and phi, as far as the columns give them."""
    with np.errstate(divide="ignore", invalid="ignore"):
        if "theta" in rows:
            p = 1.0 / rows.qop.abs() if "px" not in rows and "qop" in rows else np.nan
            rows = rows.assign(p=p, pt=p * np.sin(rows.theta), eta=-np.log(np.tan(0.5 * rows.theta)))
        if {"px", "py", "pz"} <= set(rows):
            pt = np.hypot(rows.px, rows.py)
            angles = {"eta": np.arcsinh(rows.pz / pt), "phi": np.arctan2(rows.py, rows.px)}
            missing = {name: values for name, values in angles.items() if name not in rows}
            rows = rows.assign(p=np.hypot(pt, rows.pz), pt=pt, **missing)
    return rows


def judged_vertices(true: pd.DataFrame, found: pd.DataFrame, distance: float) -> pd.DataFrame:
    """Every true vertex, with the residuals and pulls of the found one that is paired with it: closest pairs first."""
    from scipy.spatial import KDTree

    true, found = true.reset_index(drop=True), found[np.isfinite(found[POSITION]).all(axis=1)].reset_index(drop=True)
    # A fourth coordinate keeps events apart.
    true_tree, found_tree = (
        KDTree(np.column_stack([rows[POSITION], 2.0 * distance * rows.event])) for rows in (true, found)
    )
    near = true_tree.sparse_distance_matrix(found_tree, distance, output_type="ndarray")
    partners, is_taken = np.full(len(true), -1), np.zeros(len(found), bool)
    for true_row, found_row, _ in np.sort(near, order=["v", "i", "j"]).tolist():
        if partners[true_row] < 0 and not is_taken[found_row]:
            partners[true_row], is_taken[found_row] = found_row, True

    fits = found.reindex(partners).reset_index(drop=True)
    judged = true.assign(is_found=partners >= 0, findable=true.get("findable", 1))
    for name in POSITION:
        judged[f"residual_{name}"] = fits[name] - true[name]
        if f"sigma_{name}" in fits:
            judged[f"pull_{name}"] = judged[f"residual_{name}"] / fits[f"sigma_{name}"]
    return judged


def judged_decays(
    particles: pd.DataFrame, tracks: pd.DataFrame, v0s: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The true decays into two findable particles, and the found V0s. A V0 is true if its tracks are of one decay."""
    parents = tracks[[*TRACK, "particle_id"]].merge(particles[[*PARTICLE, "parent_id"]], on=PARTICLE)
    parent_of = parents[parents.parent_id >= 0].set_index(TRACK).parent_id
    first, second = (
        v0s[["event", side]].join(parent_of, on=["event", side]).parent_id for side in ("positive_id", "negative_id")
    )
    v0s = v0s.assign(particle_id=first.where(first == second, -1).astype(np.int64), is_fake=first != second)

    n_findable = particles[particles.in_all == 1].groupby(["event", "parent_id"]).size().rename("n_findable")
    decays = particles[[name for name in particles if not name.startswith(("residual_", "pull_"))]]
    decays = decays.join(n_findable, on=PARTICLE).query("n_findable == 2")
    fits = decays[PARTICLE].merge(v0s.drop_duplicates(PARTICLE), how="left", on=PARTICLE).set_index(decays.index)
    decays["is_found"] = fits.positive_id.notna()
    if "m" in decays and {"mass", "sigma_mass"} <= set(fits):
        decays["residual_mass"] = fits.mass - decays.m
        decays["pull_mass"] = decays.residual_mass / fits.sigma_mass
    return decays, v0s
