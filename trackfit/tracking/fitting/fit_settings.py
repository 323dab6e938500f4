"""The tuned constants of the final fit.

They are round values, for which no scan is on record. Each comment says what its value trades off.
"""

from typing import NamedTuple


class FitSettings(NamedTuple):
    # The starting covariance, in multiples of the variances that three hits give. If it is too narrow, those hits count
    # twice. If it is too wide, the filter loses digits, and two coarse strips can turn a track by a large angle.
    start_inflation: float = 900.0
    min_slope_inflation: float = 100.0  # for slopes, whose starting error otherwise ends at `linear_slope`
    linear_slope: float = 0.04  # rad, within which the filter is taken to be linear
    start_scatterings: float = 12.0  # the start also allows for this many layers' scattering for each hit

    # The filter runs again if its q/p differs from the starting one by more than this share plus two sigma. A smaller
    # share would cost time, and change the scattering by less than Highland's formula is good for.
    qop_tolerance: float = 0.1
    much_slowing: float = 0.06  # it also runs again if a track loses more than this share of its momentum
    max_iterations: int = 4
    known_qop: float = 0.03  # the relative error below which the filter's own q/p sets the material effects

    # A hit is an outlier above this chi2. That is far out for a Gaussian, because scattering has long tails.
    outlier_chi2: float = 40.0
    # With no field nothing tells how soft a track is, so its points may lie further out by this factor in chi2.
    # Not so with a beam spot: tracks from one place lie close together, and a far hit is likelier to be another's.
    straight_leniency: float = 5.0
    min_ndf_for_outliers: float = 3.5  # with fewer, the other hits cannot tell which one is wrong
    hole_gain: float = 3.0  # what a hit gains by sparing its track a hole: about -log of a 5% inefficiency
    sure_gain: float = 8.0  # for a hit that must stay for now; it gives a fuzzy membership of 0.9997
    max_rounds: int = 4  # of fits and memberships; a track can lose one outlier between two fits
    membership_tolerance: float = 0.01  # a smaller change is not worth another fit

    # Strips and wires. A rough fit places the hits, and anneals their sides as its tolerance falls.
    rough_sweeps: int = 9  # each is a Gauss-Newton step
    first_sweeps: int = 3  # of those, the ones that take each wire's centre and tell the better of two starts
    first_tolerance: float = 1.0  # mm
    cooling: float = 0.25  # the squared tolerance falls by at most this factor in a sweep
    rough_outlier: float = 2.0  # tolerances, at which a hit has half its weight
    line_rounds: int = 8  # replaces max_rounds, since sides must settle before a hit can be blamed
    side_tolerance: float = 0.2  # sigmas; a change of sides that moves no hit further is not worth another fit
    side_flip: float = 3.0  # sigmas; a track loses no hit while a change of sides moves one further
    stereo_sigmas: float = 3.0  # a line is parallel to another if its end is off by less than this


FIT = FitSettings()
