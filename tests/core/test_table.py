import awkward as ak
import numpy as np
import pytest

from trackfit.core.table import Table


@pytest.mark.parametrize("texts", [[], ["", ""], ["pion", "", "e"], ["µ", "kaon"], ["a\0b", "c"], [["a", "bc"]]])
def test_texts_reach_awkward_unchanged(texts):
    array = Table(np.array([7]), np.array([0, len(texts)]), {"text": np.array(texts, str)}).to_awkward()
    assert ak.is_valid(array)
    assert array.text.tolist() == [texts]
