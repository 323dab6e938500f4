"""From awkward's nested lists to flat columns."""

from typing import Any

import awkward as ak
import numpy as np
from numpy.typing import NDArray

from trackfit.core.arrays import Ints, offsets_of


def flatten_events(layout: Any) -> tuple[NDArray[Any], Ints | None]:
    """A column's values, and how many each entry has however deep its lists; no counts if it is not made of lists."""
    if layout.is_numpy and layout.data.ndim == 1:
        return layout.data, None
    if layout.purelist_depth == 1:
        values = ak.to_numpy(layout)
        return (values.astype(float).filled(np.nan) if np.ma.is_masked(values) else np.asarray(values)), None
    if not layout.is_list:
        layout = ak.to_packed(ak.fill_none(layout, [], axis=0), highlevel=False)
    if layout.is_numpy:
        layout = layout.to_RegularArray()
    if not isinstance(layout, ak.contents.ListOffsetArray):
        layout = layout.to_ListOffsetArray64(True)
    offsets = layout.offsets.data.astype(np.int64, copy=False)
    values, inner_counts = flatten_events(layout.content[offsets[0] : offsets[-1]])
    if inner_counts is not None:
        offsets = offsets_of(inner_counts)[offsets - offsets[0]]
    return values, np.diff(offsets)
