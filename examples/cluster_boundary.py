"""The straight boundary between two clusters."""

import numpy as np

import trackfit as tf

rng = np.random.default_rng(1)
points = np.vstack([rng.normal([0, 0], 0.8, (80, 2)), rng.normal([4, 3], 0.8, (80, 2))])

fit = tf.kmeans(points, 2)
line = fit.boundary()
print("{:.3f} x {:+.3f} y {:+.3f} = 0".format(*line.coefficients), f"with a margin of {line.margin:.3f}")

ax = fit.plot()
ax.set(aspect="equal", xlim=(-3, 7), ylim=(-3, 6))
for shift, style in ((0, "-"), (line.margin, ":"), (-line.margin, ":")):
    foot = (shift - line.offset) * line.normal
    ax.axline(foot, foot + [-line.normal[1], line.normal[0]], color="black", linestyle=style)
ax.figure.savefig("cluster_boundary.png", dpi=120)
