"""Mountain peaks, one run of k-means from a random start, and the global minimum, on the same points."""

import matplotlib.pyplot as plt
import numpy as np

import trackfit as tf

rng = np.random.default_rng(3)
middles = 3.0 * np.mgrid[:4, :3].reshape(2, -1).T + rng.uniform(-0.4, 0.4, (12, 2))
points = np.repeat(middles, 40, axis=0) + rng.uniform(-0.9, 0.9, (480, 2))

fits = [
    tf.mountain(points, 12),
    tf.kmeans(points, 12, method="lloyd", start=rng.choice(points, 12, replace=False)),
    tf.kmeans(points, 12),
]
figure, axes = plt.subplots(1, 3, figsize=(13, 3.8), layout="constrained")
for fit, ax, name in zip(fits, axes, ["mountain", "k-means, one descent", "k-means, global"], strict=True):
    fit.plot(ax).set_title(f"{name}: {fit.objective:.0f}")
    print(f"{name:22} sum of squared distances {fit.objective:.1f}")
figure.savefig("three_kinds_of_centre.png", dpi=120)
