"""Forty collisions in one event: each primary vertex, and the tracks that belong to it."""

import matplotlib.pyplot as plt
import numpy as np

import trackfit as tf

sim = tf.simulate("barrel", 1, seed=3, collisions={"pileup": 40, "multiplicity": 25, "k0s": 1, "eta": (-1.5, 1.5)})
reco = tf.reconstruct(sim.hits, "barrel")
tracks, vertices = reco.tracks[0], reco.vertices[0]
primaries = vertices[vertices.kind == "primary"]
true_z = sim.vertices[0].z.to_numpy()

nearest = np.abs(primaries.z.to_numpy()[:, None] - true_z).min(axis=1)
print(f"{len(primaries)} primary vertices for {len(true_z)} collisions, a median {1e3 * np.median(nearest):.0f} µm off")

is_prompt = tracks.impact_chi2 < 16
prompt, displaced = tracks[is_prompt], tracks[~is_prompt]
figure, (whole, detail) = plt.subplots(2, figsize=(10, 6.5), layout="constrained")
for axes in (whole, detail):
    axes.scatter(displaced.z0, displaced.pt, color="0.6", marker="x", s=14, label="displaced tracks")
    axes.scatter(prompt.z0, prompt.pt, c=prompt.primary_id % 10, cmap="tab10", s=9, label="tracks, by their vertex")
    axes.vlines(primaries.z, 0.08, 5, color="black", linewidth=0.5, label="found vertices")
    axes.plot(true_z, np.full(len(true_z), 5.8), "v", color="black", label="true collisions")
    axes.set(xlabel="z at the beam [mm]", ylabel="pT [GeV]", yscale="log", ylim=(0.08, 7))
whole.set_xlim(-110, 110)
detail.set_xlim(-12, 12)
figure.legend(*whole.get_legend_handles_labels(), loc="outside upper center", ncols=4)
figure.savefig("pileup_vertices.png", dpi=120)
