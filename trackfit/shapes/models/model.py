"""A prototype as compiled code holds it: one row of numbers, called its model."""

import numpy as np

from trackfit.core.arrays import Floats
from trackfit.core.jit.kernel import formula

KIND = 0  # the place of its shape among those being fitted
SIGMA = 1  # the scatter of its points, in each direction across it
COUNT = 2  # the number of points that it is expected to hold
FIRST, LAST = 3, 4  # its extent, in the parameter that runs along the curve
SPAN = 5  # the length over which its points are spread
REDUNDANT = 6  # 1 if it is there only because the given counts ask for it
ORIGIN, U, V, W, SCALARS = 7, 10, 13, 16, 19
MAX_SCALARS = 5
WIDTH = SCALARS + MAX_SCALARS

FIRST_SCALAR_STEP = 6  # the steps before it shift and turn the frame
N_STEPS = FIRST_SCALAR_STEP + MAX_SCALARS
STEP_TO_SLOT = SCALARS - FIRST_SCALAR_STEP
RESIDUAL = N_STEPS  # a linearised residual is a row of slopes, one for each step, and then its value


def blank_model(dimensions: int) -> Floats:
    return np.zeros(max(WIDTH, ORIGIN + dimensions))


@formula
def copy_row(source: Floats, target: Floats) -> None:
    for slot in range(len(source)):
        target[slot] = source[slot]
