"""Draw a bubble-chamber picture, and find its tracks and vertices in the bright pixels."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.ndimage import gaussian_filter

import trackfit as tf

WIDTH, HEIGHT = 900, 600
rng = np.random.default_rng(1)


def track(start, azimuth, length, radius=np.inf, slowing=0.0):
    """Places as x + iy, a pixel apart. The radius falls by the share `slowing` along the way."""
    azimuths = azimuth + np.cumsum(1 / (radius * (1 - slowing * np.arange(length) / length)))
    return start + np.cumsum(np.exp(1j * azimuths))


collision, decay = 280 + 300j, 560 + 260j
tracks = [track(40j, 0.01, WIDTH), track(560j, -0.01, WIDTH), track(collision, 3.13, 280)]  # the beam
tracks += [track(collision, 0.45, 480, 900), track(collision, 0.12, 620, 2500), track(collision, -0.5, 400, -800)]
tracks += [track(decay, 0.25, 330, 600), track(decay, -0.45, 330, -900)]  # a neutral particle's daughters
tracks += [track(120 + 41j, 0.6, 1100, 90, 0.85)]  # an electron that a beam particle has knocked on

bubbles = np.concatenate([path[rng.random(len(path)) < 0.6] for path in tracks])
bubbles = np.append(bubbles, rng.uniform(0, WIDTH, 150) + 1j * rng.uniform(0, HEIGHT, 150))  # and specks
light = np.histogram2d(bubbles.imag, bubbles.real, (HEIGHT, WIDTH), ((0, HEIGHT), (0, WIDTH)))[0]
plt.imsave("picture.png", gaussian_filter(light, 1.0) + rng.normal(0, 0.01, light.shape), cmap="gray", vmin=0, vmax=0.3)

picture = plt.imread("picture.png")[..., 0]
rows, columns = np.nonzero(picture > 0.25)
fit = tf.fit(np.column_stack([columns, rows]), ["line", "circle", "spiral"])
print(fit, *fit.vertices, sep="\n")

figure, (left, right) = plt.subplots(1, 2, figsize=(14, 4.6), layout="constrained")
left.imshow(picture, cmap="gray", origin="lower")
fit.plot(right, intersections=True, vertices=True)
figure.savefig("bubble_chamber.png", dpi=110)
