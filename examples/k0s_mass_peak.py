"""From hits to the K0S mass peak, and the Armenteros plot that tells K0S from Lambda."""

import awkward as ak
import matplotlib.pyplot as plt
import numpy as np

import trackfit as tf

sim = tf.simulate("barrel", 1000, seed=1)
v0s = ak.flatten(tf.reconstruct(sim.hits, "barrel").v0s)

mass = 1e3 * v0s.mass_k0s.to_numpy()  # every V0 taken for two pions, in MeV
low, peak, high = np.percentile(mass[abs(mass - 497.6) < 25], [16, 50, 84])
print(f"{len(v0s)} V0s; the peak is at {peak:.1f} MeV (the K0S has 497.6) and {(high - low) / 2:.1f} MeV wide")

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4.4), layout="constrained")
left.hist(mass, bins=100, range=(450, 550))
left.set(xlabel="mass as two pions [MeV]", ylabel="V0s per MeV")
for species in ("k0s", "lambda", "antilambda", "unknown"):
    chosen = v0s[v0s.species == species]
    right.scatter(chosen.armenteros_alpha, 1e3 * chosen.armenteros_qt, s=4, label=species)
right.set(xlabel="asymmetry of the momenta along the flight", ylabel="momentum across the flight [MeV]")
right.set(xlim=(-1.1, 1.1), ylim=(0, 270))
right.legend(ncols=4, loc="upper center", markerscale=3, columnspacing=0.5, handletextpad=0)
figure.savefig("k0s_mass_peak.png", dpi=120)
