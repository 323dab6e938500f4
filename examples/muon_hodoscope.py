"""Cosmic muons through scintillator bars: tracks from nothing but the numbers of the bars that fired."""

import awkward as ak
import matplotlib.pyplot as plt
import numpy as np

import trackfit as tf

PITCH, CHANNELS = 20, 50
panels = {
    "position": [0, 0, 400, 400, 800, 800, 1200, 1200],  # each has bars that measure x, and bars that measure y
    "layer_ids": list(range(8)),
    "half_size": 0.5 * PITCH * CHANNELS,
    "strips": {"angle": [0, np.pi / 2] * 4, "pitch": PITCH, "channels": CHANNELS},
    "resolution": PITCH / np.sqrt(12),
}
hodoscope = tf.load_detector({"field": {"uniform": 0}, "planes": [panels]})

# Simulate where the muons cross, and keep only what the electronics would: the layer and the bar.
muons = {"momentum": 4, "direction": [0, 0, 1], "divergence": 0.15, "position": [0, 0, -10], "spread": [150, 150, 0]}
sim = tf.simulate(hodoscope.changed({"planes[0].resolution": 1e-3}), 1000, gun=muons, noise=1, seed=1)
coordinate = ak.where(sim.hits.layer_id % 2 == 0, sim.hits.x, sim.hits.y)
bars = ak.zip({"layer_id": sim.hits.layer_id, "channel": np.floor(coordinate / PITCH + CHANNELS / 2)})

reco = tf.reconstruct(bars, hodoscope, vertices=False)
figures = tf.evaluate(reco, sim)
print(f"{figures.efficiency:.1%} of the muons found, their angle to {1e3 * figures['width_theta']:.1f} mrad")

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4.6), layout="constrained")
reco.plot(view="zx", ax=left)
direction = ak.flatten(reco.tracks.direction).to_numpy()
right.hist2d(*(direction[:, :2] / direction[:, 2:]).T, bins=20, range=[[-0.5, 0.5]] * 2)
right.set(xlabel="dx/dz", ylabel="dy/dz", title="Where the muons come from")
figure.savefig("muon_hodoscope.png", dpi=120)
