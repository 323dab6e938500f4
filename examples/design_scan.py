"""What does a tracker gain from a stronger field, finer strips or less material?"""

import matplotlib.pyplot as plt
import numpy as np

import trackfit as tf

barrel = tf.load_detector("barrel")
designs = {
    "as it is": barrel,
    "4 T": barrel.changed({"field.uniform": 4.0}),
    "5 µm sensors": barrel.changed({"cylinders[1].resolution": 0.005, "cylinders[2].resolution": [0.005, 0.2]}),
    "50 µm thin sensors": barrel.changed({"cylinders[1].thickness": 0.05, "cylinders[2].thickness": 0.05}),
}
edges = np.geomspace(0.5, 200, 9)
count = 6000
rng = np.random.default_rng(1)
pt, phi = np.exp(rng.uniform(*np.log(edges[[0, -1]]), count)), rng.uniform(-np.pi, np.pi, count)
muons = {"event": np.arange(count) // 10, "pdg": 13, "px": pt * np.cos(phi), "py": pt * np.sin(phi), "pz": 0.2 * pt}

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4.2), layout="constrained")
for name, detector in designs.items():
    sim = tf.simulate(detector, particles=muons, seed=1)
    result = tf.evaluate(tf.reconstruct(sim.hits, detector), sim)
    result.plot("width_p_relative", "pt", edges, ax=left, label=name, linestyle="-")
    result.plot("width_d0", "pt", edges, ax=right, linestyle="-")
    print(f"{name:20} momentum {result['width_p_relative']:.2%}   d0 {1e3 * result['width_d0']:.1f} µm")
left.set_yscale("log")
left.yaxis.set_major_formatter("{x:g}")
left.legend()
figure.savefig("design_scan.png", dpi=120)
