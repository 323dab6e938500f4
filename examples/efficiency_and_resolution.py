"""Efficiency and resolution curves of the barrel toy, for pions from 0.05 to 20 GeV."""

import matplotlib.pyplot as plt
import numpy as np

import trackfit as tf

# A spectrum that is flat in log(pT) fills every bin alike. Any table of particles can be simulated.
rng, count = np.random.default_rng(1), 12_000
pt, eta, phi = 10 ** rng.uniform(-1.3, 1.3, count), rng.uniform(-1.5, 1.5, count), rng.uniform(-np.pi, np.pi, count)
pions = {
    "event": np.arange(count) // 20,
    "pdg": rng.choice([211, -211], count),
    "px": pt * np.cos(phi),
    "py": pt * np.sin(phi),
    "pz": pt * np.sinh(eta),
}

sim = tf.simulate("barrel", particles=pions, seed=1)
result = tf.evaluate(tf.reconstruct(sim.hits, "barrel"), sim)
print(result)

result.plot()
plt.savefig("efficiency_and_resolution.png", dpi=120)
