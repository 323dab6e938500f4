"""A circle and three lines in noise, with their intersections; then a fuzzy circle and line."""

import matplotlib.pyplot as plt
import numpy as np

import trackfit as tf

rng = np.random.default_rng(1)
angles = rng.uniform(0, 2 * np.pi, 120)
circle = 3 * np.column_stack([np.cos(angles), np.sin(angles)])
lines = [np.linspace(start, end, 60) for start, end in [((-5, -3), (5, 2)), ((-4, 4), (3, -5)), ((1, 5), (2, -5))]]
points = np.vstack([circle, *lines]) + rng.normal(0, 0.06, (300, 2))

fit = tf.fit(np.vstack([points, rng.uniform(-5, 5, (80, 2))]), {"circle": 1, "line": 3})
print(fit, *fit.intersections(), sep="\n")

# Points where the shapes cross belong to both, and take a mixed colour.
blurred = np.vstack([circle, lines[0]]) + rng.normal(0, 0.2, (180, 2))
fuzzy = tf.fit(blurred, {"circle": 1, "line": 1}, noise=False, membership="fuzzy", m=2)
print(np.sum(fuzzy.memberships.max(axis=1) < 0.8), "points are shared by the fuzzy circle and line")

figure, (left, right) = plt.subplots(1, 2, figsize=(13, 5), layout="constrained")
fit.plot(left, intersections=True).set_title("hard memberships, with noise")
fuzzy.plot(right).set_title("fuzzy memberships")
figure.savefig("circle_and_lines.png", dpi=120)
