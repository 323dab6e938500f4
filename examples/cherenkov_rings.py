"""Cherenkov rings on a plane of pixels, among dark counts."""

import numpy as np

import trackfit as tf

rng = np.random.default_rng(2)
photons = [rng.uniform(0, 48, (25, 2))]
for centre, radius in [((12, 14), 5.8), ((19, 19), 6.2), ((36, 30), 5.5), ((14, 38), 4.6)]:
    angles = rng.uniform(0, 2 * np.pi, rng.poisson(26))
    photons.append(
        centre + rng.normal(radius, 0.3, (len(angles), 1)) * np.column_stack([np.cos(angles), np.sin(angles)])
    )
pixels = np.unique(np.vstack(photons).round(), axis=0)

# A ring has a plausible radius, and photons around nearly half of it at least.
fit = tf.fit(pixels, ["circle"], bounds={"radius": (3, 9), "turns": (0.45, None), "n_points": (7, None)})
print(fit)
fit.plot().figure.savefig("cherenkov_rings.png", dpi=120)
