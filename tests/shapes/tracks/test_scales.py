"""The width and the spacing of tracks, from the points alone."""

import numpy as np
import pytest

from trackfit.shapes.tracks.scales import scales_of


@pytest.mark.parametrize("dimensions", [2, 3])
@pytest.mark.parametrize(("width", "spacing"), [(2.0, 0.25), (0.3, 3.0)])
def test_the_scales_of_a_ring_are_those_it_was_made_with(dimensions, width, spacing):
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi, int(2 * np.pi * 200 / spacing))
    ring = 200 * np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])[:, :dimensions]
    scales = scales_of(ring + rng.normal(0, width, ring.shape), 0.0)
    assert (scales.width, scales.spacing) == pytest.approx((width, spacing), rel=0.3)
    assert scales.is_thick == (spacing < width)


def test_a_bundle_of_thin_lines_is_no_thick_track():
    lines = np.vstack([np.linspace((0, y), (1000, y), 200) for y in (0, 30)])
    assert scales_of(lines + np.random.default_rng(0).normal(0, 0.3, lines.shape), 0.0).width < 0.5


@pytest.mark.parametrize("dimensions", [2, 3])
def test_noise_and_blobs_have_no_scales(dimensions):
    rng = np.random.default_rng(0)
    assert scales_of(rng.random((3000, dimensions)), 0.0) is None
    assert scales_of(rng.normal(size=(3000, dimensions)), 0.0) is None
    assert scales_of(np.ones((50, dimensions)), 0.0) is None
