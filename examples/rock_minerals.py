"""The mineral shares of a rock, from the colours in its picture. For a photograph, use plt.imread(path)[..., :3]."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.spatial import KDTree

import trackfit as tf

MINERALS = {"feldspar": (0.80, 0.48, 0.38), "quartz": (0.35, 0.35, 0.38), "oligoclase": (0.82, 0.80, 0.68)}
colours = np.array(list(MINERALS.values()))

# A made-up granite: each pixel belongs to the nearest of 400 grains.
rng = np.random.default_rng(1)
grains = KDTree(rng.uniform(0, 300, (400, 2))).query(np.moveaxis(np.mgrid[:300, :300], 0, -1))[1]
truth = rng.choice(3, 400, p=[0.46, 0.26, 0.28])[grains]
picture = np.clip(colours[truth] + rng.normal(0, 0.06, (300, 300, 3)), 0, 1)

fit = tf.kmeans(picture.reshape(-1, 3), 3)
labels = fit.labels.reshape(picture.shape[:2])

figure, axes = plt.subplots(1, 4, figsize=(13, 3.5), layout="constrained", subplot_kw={"xticks": [], "yticks": []})
axes[0].imshow(picture)
for mineral, (name, label) in enumerate(zip(MINERALS, fit.predict(colours), strict=True)):
    share = np.mean(labels == label)
    print(f"{name:11} {share:.1%}  (true {np.mean(truth == mineral):.1%})")
    axes[mineral + 1].imshow(np.where((labels == label)[..., None], picture, 1.0))
    axes[mineral + 1].set_title(f"{name} {share:.0%}")
figure.savefig("rock_minerals.png", dpi=120)
