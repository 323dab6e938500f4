"""A test beam: the efficiency and resolution of one sensor, measured with tracks from the other six planes."""

import trackfit as tf

detector = {
    "field": {"uniform": 0},
    "medium": "air",
    "particles": {"species": "electron", "typical_momentum": 5},
    "planes": [
        {"position": [0, 150, 300, 400, 550, 700], "half_size": [10, 5], "resolution": 0.0035, "thickness": 0.05},
        {
            "position": 350,
            "half_size": [4, 3],
            "resolution": 0.012,
            "thickness": 0.3,
            "efficiency": 0.93,
            "under_test": True,
        },
    ],
}
beam = {"particle": "e-", "momentum": 5, "vertices": 3, "direction": [0, 0, 1], "divergence": 5e-4}
sim = tf.simulate(detector, 3000, gun=beam | {"position": [0, 0, -50], "spread": [3, 2, 0]}, seed=1)

reco = tf.reconstruct(sim.hits, detector, vertices=False)
report = tf.measure_layers(reco, tracks=reco.tracks.n_hits >= 5)
print(reco, report, "The sensor under test was simulated with 93% and 12 µm.", sep="\n\n")
report.plot(bins=12).savefig("beam_telescope.png", dpi=120)
