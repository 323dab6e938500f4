"""An event loop: read a ROOT file in chunks, reconstruct each, and fill a histogram of transverse momentum."""

import awkward as ak
import matplotlib.pyplot as plt
import numpy as np

import trackfit as tf

tf.simulate("barrel", events=1000, seed=1).write("run.root")  # stands in for your own file

edges = np.linspace(0.0, 5.0, 51)
counts = {+1: np.zeros(len(edges) - 1), -1: np.zeros(len(edges) - 1)}
for hits in tf.iterate("run.root", step_size=250):
    tracks = ak.flatten(tf.reconstruct(hits, "barrel").tracks)
    for charge in counts:
        chosen = tracks[tracks.is_valid & (tracks.charge == charge)]
        counts[charge] += np.histogram(chosen.pt.to_numpy(), edges)[0]
    print(f"{len(hits)} events, {len(tracks)} tracks")

for charge, values in counts.items():
    plt.stairs(values, edges, label=f"charge {charge:+d}")
plt.xlabel("$p_T$ [GeV]")
plt.ylabel("tracks / 0.1 GeV")
plt.yscale("log")
plt.legend()
plt.savefig("event_loop.png", dpi=120)
