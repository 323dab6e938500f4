"""Match tracks to the clusters of a calorimeter around the tracker, through the field and the material."""

import awkward as ak
import matplotlib.pyplot as plt
import numpy as np

import trackfit as tf

FACE, CLUSTER_SIGMA = 700, 3.0  # mm
tracker = tf.load_detector("barrel")
calorimeter = {"radius": FACE, "half_length": 2000, "resolution": CLUSTER_SIGMA, "efficiency": 1}
sim = tf.simulate(tracker.changed({"cylinders[3]": calorimeter}), 200, seed=1)
is_cluster = np.hypot(sim.hits.x, sim.hits.y) > FACE - 20

reco = tf.reconstruct(sim.hits[~is_cluster], tracker, vertices=False)
there = tf.extrapolate(reco, radius=FACE)
there = there[there.is_valid]  # soft tracks curl up before they arrive

impact, cluster = ak.unzip(ak.cartesian([there[["x", "y", "z", "sigma_z"]], sim.hits[is_cluster]], nested=True))
distance = np.sqrt(sum((cluster[axis] - impact[axis]) ** 2 for axis in "xyz"))
nearest = ak.argmin(distance, axis=2, keepdims=True)
is_matched = distance[nearest] < 25
pulls = ak.flatten(((cluster.z - impact.z) / np.hypot(impact.sigma_z, CLUSTER_SIGMA))[nearest][is_matched], axis=None)
print(
    f"{len(pulls):,} of {ak.count(there.x):,} tracks have a cluster; their pulls along z are {ak.std(pulls):.2f} wide"
)

figure, ax = plt.subplots(layout="constrained")
ax.hist(pulls.to_numpy(), bins=np.linspace(-5, 5, 51))
ax.set(xlabel="(cluster - track) / error, along z", ylabel="tracks", title="Tracks at the calorimeter")
figure.savefig("calorimeter_matching.png", dpi=120)
