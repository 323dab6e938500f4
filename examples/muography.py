"""Muon scattering tomography: an image of a lead block, from the kinks of muons between two pairs of planes."""

import awkward as ak
import matplotlib.pyplot as plt
import numpy as np

import trackfit as tf

stand = {
    "field": {"uniform": 0},
    "particles": {"direction": [0, 0, -1], "mass": 0.10566, "typical_momentum": 3},
    "planes": [{"position": [-550, -300, 300, 550], "half_size": 500, "resolution": 0.1, "thickness": 0.3}],
}
# The block is 200 x 120 x 100 mm. Only the simulation knows of it, as five slices.
block = {"center": [80, -50, 60], "position": [-40, -20, 0, 20, 40], "half_size": [100, 60]}
world = stand | {"planes": [*stand["planes"], block | {"material": "lead", "thickness": 20}]}
sim = tf.simulate(world, 20_000, seed=1, cosmics={"down": [0, 0, -1], "radius": 300})

kinks = ak.flatten(tf.reconstruct(sim.hits, stand).kinks)
kinks = kinks[kinks.sigma_z < 30]
x, y, z = (kinks[axis].to_numpy() for axis in "xyz")
print(f"{len(kinks)} kinks, with a median angle of {1e3 * np.median(kinks.angle):.0f} mrad")
print(f"their median is ({np.median(x):.0f}, {np.median(y):.0f}, {np.median(z):.0f}); the block's centre (80, -50, 60)")

figure, (above, beside) = plt.subplots(1, 2, figsize=(10, 4.6), layout="constrained")
for ax, upward, name, corner, height in ((above, y, "y", -110, 120), (beside, z, "z", 10, 100)):
    ax.hist2d(x, upward, bins=40, range=[[-300, 300]] * 2, cmap="Greys")
    ax.add_patch(plt.Rectangle((-20, corner), 200, height, fill=False, color="tab:red"))
    ax.set(xlabel="x [mm]", ylabel=f"{name} [mm]", aspect="equal")
figure.savefig("muography.png", dpi=120)
