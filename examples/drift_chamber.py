"""A drift chamber read out as drift times: its tracks, and the side on which they pass each wire."""

import awkward as ak
import matplotlib.pyplot as plt

import trackfit as tf

sim = tf.simulate("chamber", events=200, seed=1)
hits = ak.without_field(sim.hits, "drift_radius")  # the detector's drift_speed makes radii of the times
reco = tf.reconstruct(hits, "chamber")
print(tf.evaluate(reco, sim))

on_track = (reco.labels >= 0) & (sim.labels >= 0)
is_right = (reco.residuals.side == sim.truth.side)[on_track]
print(f"{ak.mean(is_right):.1%} of the hits are put on the right side of their wire")

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 5.4), layout="constrained")
reco.plot(view="xy", ax=left)
signed_radii = (reco.residuals.side * sim.hits.drift_radius)[on_track]
right.hist2d(*(ak.flatten(values).to_numpy() for values in (signed_radii, hits.drift_time[on_track])), bins=60)
right.set(xlabel="distance of the wire to the track's left [mm]", ylabel="drift time [ns]")
figure.savefig("drift_chamber.png", dpi=120)
