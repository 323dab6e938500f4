"""Hits that touch are one cluster, and close hits of different particles are not."""

import awkward as ak
import numpy as np
import pandas as pd
import pytest

import trackfit as tf

PITCH, LEVELS, RADII = 0.05, np.arange(1, 7) * 50.0, np.array([40.0, 80, 130, 200, 300])
BARREL = {
    "field": {"uniform": 2},
    "beam": {"sigma": [0.02, 0.02, 20]},
    "cylinders": [{"radius": RADII.tolist(), "half_length": 900, "resolution": 0.01, "thickness": 0.3}],
}


def telescope(shape="planes", **keys):
    outline = {"half_size": 40} if shape == "planes" else {"radii": [0, 60]}
    layers = {"position": LEVELS.tolist(), "resolution": PITCH / 12**0.5, "thickness": 0.3} | outline | keys
    return {
        "field": {"uniform": 0},
        "beam": {"sigma": [5, 5, 1]},
        "particles": {"typical_momentum": 100},
        shape: [layers],
    }


def lines(rng, count, levels=LEVELS):
    """A row for each crossing of straight tracks."""
    across = rng.normal(0, 5, (count, 1, 2)) + rng.normal(0, 0.02, (count, 1, 2)) * levels[:, None]
    rows = np.c_[across.reshape(-1, 2), np.tile(levels, count)]
    return pd.DataFrame(rows, columns=list("xyz")).assign(particle=np.repeat(np.arange(count), len(levels)))


def pixels(crossings):
    """Each crossing shares its charge among the four pixels around it, so that their centroid is the crossing."""
    cells = crossings[["x", "y"]].to_numpy() / PITCH
    parts = []
    for corner in np.ndindex(2, 2):
        centre = np.floor(cells) + corner
        charge = np.prod(1 - abs(cells - centre), axis=1)
        parts.append(crossings.assign(x=PITCH * centre[:, 0], y=PITCH * centre[:, 1], charge=charge))
    return pd.concat(parts, ignore_index=True)


def steps(rng, heights, smearing, max_slope=1):
    """Five helices through the barrel, with a hit at each of these heights in each sensor."""
    r, rows = np.add.outer(RADII, heights).ravel(), []
    for particle, phi in enumerate(rng.uniform(0, 2 * np.pi, 5)):
        radius = rng.choice([-1, 1]) * rng.uniform(0.4, 3) / (2 * 0.000299792458)
        half, slope = np.arcsin(r / (2 * radius)), rng.uniform(-max_slope, max_slope)
        exact = np.c_[r * np.cos(phi - half), r * np.sin(phi - half), slope * 2 * radius * half]
        rows.append(pd.DataFrame(rng.normal(exact, smearing), columns=list("xyz")).assign(particle=particle))
    return pd.concat(rows, ignore_index=True)


def as_run(events):
    return pd.concat([event.assign(event=number) for number, event in enumerate(events)], ignore_index=True)


def assert_a_track_for_each_particle(hits, reco):
    labelled = hits.assign(track=ak.to_numpy(ak.flatten(reco.labels)))
    assert labelled.track.min() == 0
    counts = [labelled.groupby(["event", *keys]).ngroups for keys in (["track"], ["particle"], ["track", "particle"])]
    assert counts == [ak.sum(reco.events.n_tracks)] * 3


@pytest.mark.parametrize(
    ("heights", "smearing", "max_slope"),
    [([-0.1, 0.1], 0.01, 1), ([-0.15, 0.15], 0, 2.8), (np.linspace(-0.14, 0.14, 9), 0, 1), ([-0.1, 0, 0.1], 0.01, 2)],
)
def test_steps_in_a_sensor(heights, smearing, max_slope):
    rng = np.random.default_rng(0)
    hits = as_run(steps(rng, heights, smearing, max_slope) for _ in range(30))
    reco = tf.reconstruct(hits, BARREL)
    assert_a_track_for_each_particle(hits, reco)
    assert ak.all(reco.tracks.ndf == 2 * len(RADII) - 5)
    assert ak.all(reco.tracks.n_hits == len(RADII) * len(heights))


@pytest.mark.parametrize("shape", ["planes", "discs"])
@pytest.mark.parametrize("membership", ["hard", "fuzzy"])
def test_pixels_give_the_tracks_of_their_centroids(shape, membership):
    rng = np.random.default_rng(1)
    crossings = as_run(lines(rng, 4) for _ in range(10))
    hits = pixels(crossings).sort_values("event", kind="stable")
    raw, clustered = (tf.reconstruct(rows, telescope(shape), membership=membership) for rows in (hits, crossings))
    assert_a_track_for_each_particle(hits, raw)
    for name in ("theta", "d0", "ndf"):
        np.testing.assert_allclose(ak.sort(raw.tracks[name]), ak.sort(clustered.tracks[name]), atol=1e-6)
    given = tf.reconstruct(hits, telescope(shape), labels=raw.labels, membership=membership)
    np.testing.assert_allclose(given.events.objective, clustered.events.objective, rtol=1e-4)


def test_steps_that_are_all_written_at_their_pixel_centre():
    crossings = as_run([lines(np.random.default_rng(2), 3)])
    hits = pd.concat([crossings] * 3)
    assert_a_track_for_each_particle(hits, tf.reconstruct(hits, telescope()))


def test_hits_in_different_modules_or_with_different_labels_stay_apart():
    track = lines(np.random.default_rng(3), 1)
    hits = as_run([pd.concat([track, track.assign(x=track.x + PITCH, particle=1)])])
    assert tf.reconstruct(hits, telescope()).tracks.n_hits.tolist() == [[12]]
    assert tf.reconstruct(hits.assign(module_id=hits.particle), telescope()).tracks.n_hits.tolist() == [[6, 6]]
    assert tf.fit_tracks(hits, hits.particle, telescope()).ndf.tolist() == [[8, 8]]


@pytest.mark.parametrize(("smeared", "share"), [("xy", 0.99), ("xyz", 0.96)])
def test_clusters_of_two_particles_a_pitch_apart_stay_two_tracks(smeared, share):
    """Hits that are smeared out of their plane look like steps now and then."""
    rng = np.random.default_rng(4)
    tracks = [lines(rng, 1) for _ in range(100)]
    hits = as_run(pd.concat([one, one.assign(x=one.x + PITCH, y=one.y + PITCH)]) for one in tracks)
    hits[list(smeared)] += rng.normal(0, PITCH / 12**0.5, (len(hits), len(smeared)))
    assert np.mean(tf.reconstruct(hits, telescope()).events.n_tracks == 2) >= share


def test_merging_depends_neither_on_the_order_of_the_hits_nor_on_other_events():
    rng = np.random.default_rng(5)
    events = [pixels(lines(rng, 30)), lines(rng, 30).assign(charge=1.0), pixels(lines(rng, 2))]
    together = tf.reconstruct(as_run(events), telescope())
    for number, event in enumerate(events):
        order = rng.permutation(len(event))
        alone = tf.reconstruct(event.iloc[order], telescope())
        assert alone.labels[0].tolist() == together.labels[number][order].tolist()
        assert alone.tracks[0].chi2.tolist() == together.tracks[number].chi2.tolist()
        assert alone.events.objective[0] == together.events.objective[number]


def test_hits_in_one_pixel_at_different_times_stay_apart():
    track = lines(np.random.default_rng(6), 1)
    hits = as_run([pd.concat([track.assign(t=track.z / 299.79 + late, sigma_t=0.1) for late in (0, 50)])])
    assert tf.reconstruct(hits, telescope()).tracks.n_hits.tolist() == [[6, 6]]


@pytest.mark.parametrize("readout", [{"pitch": PITCH}, {}])
@pytest.mark.parametrize("resolution", [PITCH / 12**0.5, PITCH / 5])
def test_neighbouring_strips_give_the_track_of_their_centroids(readout, resolution):
    crossings, angles = (
        as_run(lines(np.random.default_rng(seed), 2) for seed in range(5)),
        [0, 1.57, 0.5, -0.5, 0, 1.57],
    )
    angle = np.tile(angles, 10)
    cells = (crossings.x * np.cos(angle) + crossings.y * np.sin(angle)) / PITCH
    detector = telescope(resolution=resolution, strips=readout | {"angle": angles})

    def strips(cell, charge):
        return crossings.assign(x=PITCH * cell * np.cos(angle), y=PITCH * cell * np.sin(angle), charge=charge)

    raw = pd.concat(strips(np.floor(cells) + k, 1 - abs(np.floor(cells) + k - cells)) for k in (0, 1))
    raw, clustered = raw.sort_values("event", kind="stable"), strips(cells, 1.0)
    merged, expected = (tf.fit_tracks(hits, hits.particle, detector) for hits in (raw, clustered))
    assert ak.all(merged.n_hits == 12)
    for name in ("theta", "d0", "ndf"):
        np.testing.assert_allclose(merged[name], expected[name], atol=1e-5)
