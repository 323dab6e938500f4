"""From a ROOT file of hits to lines, arcs and spirals, their intersections and vertex candidates, with no detector."""

import awkward as ak
import matplotlib.pyplot as plt
import numpy as np
import uproot

import trackfit as tf

rng = np.random.default_rng(2)


def track(start, azimuth, length, curvature=0.0, slowing=0.0):
    """Hits as x + iy, one every 8 mm. The radius falls by the share `slowing` along the way."""
    path = np.arange(length)
    azimuths = azimuth + np.cumsum(curvature / (1 - slowing * path / length))
    return (start + np.cumsum(np.exp(1j * azimuths)))[7::8]


def event(vertex):
    """A beam particle ends in four prongs, of which one curls up. A cosmic ray crosses the chamber, among noise."""
    tracks = [track(vertex, np.pi, vertex.real + 500), track(vertex, 1.7, 1500, 1 / 130, 0.75)]
    tracks += [
        track(vertex, angle, 550, angle / rng.uniform(500, 900)) for angle in rng.normal([-0.7, -0.2, 0.4], 0.05)
    ]
    tracks += [track(rng.uniform(100, 200) + 500j, rng.normal(-np.pi / 2, 0.1), 1000)]
    hits = np.concatenate(tracks).view(float).reshape(-1, 2)
    return np.vstack([rng.normal(hits, 0.8), rng.uniform(-500, 500, (60, 2))])


truth = rng.normal(-150, 30, 20) + 1j * rng.normal(0, 20, 20)
events = ak.Array([event(vertex) for vertex in truth])
with uproot.recreate("chamber.root") as file:
    file.mktree("events", {"hit": ak.zip({"x": events[..., 0], "y": events[..., 1]})})

# The same as: trackfit fit chamber.root --shapes line,circle,spiral -o shapes.root
shapes = tf.fit(tf.read_hits("chamber.root"), ["line", "circle", "spiral"])
shapes.write("shapes.root")
print(shapes, shapes[0], *shapes[0].vertices, sep="\n")

first = ak.firsts(shapes.vertices)  # each event's most certain one
misses = np.hypot(first.x - truth.real, first.y - truth.imag)
print(f"{ak.sum(misses < 2)} of {len(shapes)} vertices lie within 2 mm of the truth")

figure, ax = plt.subplots(figsize=(7.5, 5.5), layout="constrained")
shapes[0].plot(ax, intersections=True, vertices=True).set(xlabel="x [mm]", ylabel="y [mm]")
figure.savefig("shapes_from_a_root_file.png", dpi=100)
