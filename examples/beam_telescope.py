"""A test beam: the efficiency and resolution of one sensor, measured with tracks from the other five planes."""

import awkward as ak
import matplotlib.pyplot as plt
import numpy as np

import trackfit as tf

UNDER_TEST = 90  # its x in mm
reference = tf.load_detector("telescope").changed({"planes[0].position": [30, 60, 120, 150, 180]})
sensor = {"normal": [1, 0, 0], "position": UNDER_TEST, "half_size": 100, "thickness": 0.3}
sim = tf.simulate(reference.changed({"planes[1]": sensor | {"resolution": 0.04, "efficiency": 0.93}}), 400, seed=1)

# The tracks must not know of the sensor's hits, only of its material.
is_tested = abs(sim.hits.x - UNDER_TEST) < 1
reco = tf.reconstruct(sim.hits[~is_tested], reference.changed({"planes[1]": sensor}))
tracks = reco.tracks[reco.tracks.n_hits == 5]

# Follow each track to the sensor, and take the nearest hit there.
path = (UNDER_TEST - tracks.position[..., 0]) / tracks.direction[..., 0]
y, z = (tracks.position[..., axis] + path * tracks.direction[..., axis] for axis in (1, 2))
impact, hit = ak.unzip(ak.cartesian([ak.zip({"y": y, "z": z}), sim.hits[is_tested]], nested=True))
distance = np.hypot(hit.y - impact.y, hit.z - impact.z)
nearest = ak.argmin(distance, axis=2, keepdims=True)
residuals = 1e3 * ak.flatten((hit.y - impact.y)[nearest][distance[nearest] < 0.25], axis=None).to_numpy()

print(f"efficiency {len(residuals) / ak.count(y):.1%} (93% was simulated)")
print(f"residual width {residuals.std():.1f} µm (the sensor's 40 µm, widened by the tracks' own error)")

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4.6), layout="constrained")
reco.plot(ax=left).axvline(UNDER_TEST, color="black", linewidth=2)
right.hist(residuals, bins=60)
right.set(xlabel="hit - track in y [µm]", ylabel="tracks", title="The sensor under test")
figure.savefig("beam_telescope.png", dpi=120)
