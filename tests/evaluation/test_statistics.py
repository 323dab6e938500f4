import numpy as np
import pytest

from trackfit.evaluation.statistics import Figure, median, share, width


@pytest.mark.parametrize("statistic", [median, width, lambda values: share(values > 1)])
def test_errors_are_the_scatter_between_samples(statistic):
    samples = np.random.default_rng(1).standard_t(3, (600, 400))
    figures = [statistic(sample) for sample in samples]
    assert np.mean([figure.error for figure in figures]) == pytest.approx(np.std(figures), rel=0.1)


def test_a_perfect_share_still_has_an_error():
    assert share([True] * 99) == 1 and share([True] * 99).error == pytest.approx(0.005)


def test_text_is_rounded_to_the_error():
    assert repr(Figure(0.987654, 0.00123)) == "0.9877 ± 0.0012"
    assert Figure(1.2345, 0.21).text(1000) == "1234 ± 210"
