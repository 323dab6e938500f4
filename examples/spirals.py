"""Ions that spiral to a stop in an active target: name each one, and measure its energy and range."""

import awkward as ak
import matplotlib.pyplot as plt
import numpy as np

import trackfit as tf

ions = {"particle": ["proton", "deuteron", "alpha"], "count": 2, "kinetic_energy": (0.002, 0.006), "eta": (0.1, 0.6)}
sim = tf.simulate("attpc", 100, seed=1, gun=ions | {"position": (0, 0, 300), "spread": (4.9, 4.9, 50)})
reco = tf.reconstruct(sim.hits, "attpc")

for track in reco.tracks[0]:
    energy, error = 1e3 * track.kinetic_energy, 1e3 * track.sigma_kinetic_energy
    print(f"{track.species}: {energy:.3f} ± {error:.3f} MeV, range {track.range:.0f} mm, {track.n_hits} hits")
print(f"{tf.evaluate(reco, sim).efficiency:.1%} of the ions in {len(reco)} events were found")

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.8), layout="constrained")
reco.plot(0, "xy", ax=left)
tracks = ak.flatten(reco.tracks)
for species in np.unique(tracks.species.tolist()):
    chosen = tracks[tracks.species == species]
    right.scatter(chosen.rigidity, chosen.total_charge / chosen.length, s=9, label=species)
right.set(xlabel="rigidity at the vertex [GV]", ylabel="charge per mm of track", yscale="log")
right.legend(title="best hypothesis")
figure.savefig("spirals.png", dpi=110)
