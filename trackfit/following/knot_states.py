"""A followed curve is a chain of knots: records that begin with a state, a step apart."""

import numpy as np

from trackfit.core.arrays import Records
from trackfit.core.jit.kernel import kernel

UNSEEN = -1  # stands for no hit, no knot or no event


@kernel
def doubled(values: Records) -> Records:
    """An array of twice the length that starts with these values."""
    larger = np.zeros(2 * len(values), values.dtype)
    for place in range(len(values)):
        larger[place] = values[place]
    return larger
