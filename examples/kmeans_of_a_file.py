"""Two clusters in a two-column file, such as Old Faithful's. Name the file, or a geyser is made up."""

import sys

import numpy as np
import pandas as pd

import trackfit as tf

if len(sys.argv) > 1:
    table = pd.read_csv(sys.argv[1])
else:
    rng = np.random.default_rng(1)
    eruptions = np.concatenate([rng.normal(2.0, 0.27, 100), rng.normal(4.3, 0.4, 172)])
    table = pd.DataFrame({"eruption [min]": eruptions, "waiting [min]": 33 + 11 * eruptions + rng.normal(0, 5, 272)})

fit = tf.kmeans(table, 2)
print(fit)
ax = fit.plot()
ax.set_xlabel(table.columns[0], parse_math=False)
ax.set_ylabel(table.columns[1], parse_math=False)
ax.figure.savefig("kmeans_of_a_file.png", dpi=120)
