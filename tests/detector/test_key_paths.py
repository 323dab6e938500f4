import numpy as np
import pytest

import trackfit as tf


def test_changes_make_a_new_detector():
    barrel = tf.load_detector("barrel")
    changes = {"field.uniform": 3.8, "cylinders[1].radius": np.linspace(30, 90, 3), "cylinders[0]": None}
    new = barrel.changed(changes, beam=None, name="mine")
    assert (new.field.uniform, new.beam, new.name) == ((0, 0, 3.8), None, "mine")
    assert list(new.geometry.layers.level) == [30, 60, 90, 240, 320, 410, 500]
    assert barrel.field.uniform == (0, 0, 2) and len(barrel.as_dict["cylinders"]) == 3


def test_the_index_past_the_end_adds_a_group():
    new = tf.load_detector("barrel").changed({"discs[0]": {"position": 1200, "radii": [50, 500], "resolution": 0.1}})
    assert new.discs[0].position == (1200,)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"cylinders[1].resolutoin": 1}, r'cylinders\[1\].resolutoin: unknown key. Did you mean "resolution"'),
        ({"cylinders[1].thickness": -1}, r"cylinders\[1\].thickness"),
        ({"cylinders[7].thickness": 1}, "cylinders is a list of 3"),
        ({"cylinders.thickness": 1}, "cylinders is a list of 3"),
        ({"name.first": 1}, "name has no part first"),
        ({"beem": None}, 'Did you mean "beam"'),
        ({"a b": 1}, "not the path of a key"),
    ],
)
def test_mistakes_are_named(changes, message):
    with pytest.raises(tf.TrackfitError, match=message):
        tf.load_detector("barrel").changed(changes)
