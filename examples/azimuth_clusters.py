"""Clusters of azimuths, one of them across north. As points on the unit circle, 359° lies beside 1°."""

import matplotlib.pyplot as plt
import numpy as np

import trackfit as tf

rng = np.random.default_rng(1)
azimuths = np.concatenate([rng.normal(mean, 12, count) for mean, count in [(358, 150), (115, 90), (230, 60)]]) % 360

# For cracks, whose 10° is also 190°, double the angles here and halve the means below.
angles = np.radians(azimuths)
fit = tf.kmeans(np.column_stack([np.cos(angles), np.sin(angles)]), 3)
means = np.degrees(np.arctan2(fit.centers[:, 1], fit.centers[:, 0])) % 360

ax = plt.figure(layout="constrained").add_subplot(projection="polar", theta_offset=np.pi / 2, theta_direction=-1)
for label, mean in enumerate(means):
    print(f"{mean:5.1f}°: {np.sum(fit.labels == label)} azimuths")
    ax.hist(angles[fit.labels == label], np.linspace(0, 2 * np.pi, 37), label=f"{mean:.0f}°")
ax.figure.legend()
ax.figure.savefig("azimuth_clusters.png", dpi=120)
