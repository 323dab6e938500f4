"""Awkward behaviour that makes tracks momentum vectors.

vector refuses a Momentum3D record that has phi and theta beside px, py and pz, lest they disagree. A track has all
five, so its record has a name of its own, and can be saved and loaded in any program.
"""

from itertools import product
from typing import Any

import awkward as ak
import numpy as np
from vector.backends.awkward import MomentumArray3D, MomentumRecord3D, behavior

from trackfit.core.table import Table

TRACK, MOMENTUM = "TrackfitTrack", "Momentum3D"


def tracks_to_awkward(tracks: Table) -> ak.Array:
    """`p`, `pt` and `eta` also become fields, so that saved tracks have them where trackfit is not loaded."""
    pt = np.hypot(tracks["px"], tracks["py"])
    with np.errstate(divide="ignore", invalid="ignore"):
        eta = _eta(tracks["theta"]) if "theta" in tracks else np.arcsinh(tracks["pz"] / pt)
    derived = {"p": np.hypot(pt, tracks["pz"]), "pt": pt, "eta": eta}
    return Table(tracks.events, tracks.offsets, tracks.columns | derived).to_awkward(TRACK, BEHAVIOR)


def _eta(theta: Any) -> Any:
    return -np.log(np.tan(0.5 * theta))


class _WithPerigeeAngles:
    def __awkward_validation__(self) -> None:
        """A track's angles and momentum are the same direction."""

    # The fitted angles also serve where no field measures the momentum.
    @property
    def phi(self: Any) -> Any:
        return self["phi"] if "phi" in self.fields else super().phi  # type: ignore[misc]

    @property
    def theta(self: Any) -> Any:
        return self["theta"] if "theta" in self.fields else super().theta  # type: ignore[misc]

    @property
    def eta(self: Any) -> Any:
        return _eta(self["theta"]) if "theta" in self.fields else super().eta  # type: ignore[misc]


class TrackArray(_WithPerigeeAngles, MomentumArray3D):  # type: ignore[misc]
    def __awkward_function__(self, function: Any, arrays: Any, arguments: tuple, keywords: dict) -> Any:
        """awkward's hook into its functions. It cannot reduce records that hold matrices, so it gets the momenta."""
        if function in (ak.sum, ak.count, ak.count_nonzero) and len(self.fields) > 3:
            momenta = ak.zip({"px": self.px, "py": self.py, "pz": self.pz}, with_name=MOMENTUM, behavior=BEHAVIOR)
            return function(momenta, *arguments[1:], **{key: keywords[key] for key in keywords.keys() - {"array"}})
        steps = function.__wrapped__(*arguments, **keywords)  # yields its arrays to this hook, and then does its work
        try:
            next(steps), next(steps)
        except StopIteration as end:
            return end.value


class TrackRecord(_WithPerigeeAngles, MomentumRecord3D):  # type: ignore[misc]
    pass


def _track_behavior() -> dict[Any, Any]:
    """All that vector can do with a momentum, for a track in its place."""
    operations = {
        variant: function
        for key, function in behavior.items()
        if isinstance(key, tuple)
        for variant in product(*((part, TRACK) if part == MOMENTUM else (part,) for part in key))
        if TRACK in variant
    }
    return operations | {("*", TRACK): TrackArray, TRACK: TrackRecord}


class _Behavior(dict):
    def __reduce__(self) -> str:
        """Pickle by name: vector's table holds lambdas, which cannot be pickled."""
        return "BEHAVIOR"


ak.behavior.update(_track_behavior())  # for tracks that are loaded from a file
# vector names the result of an operation Momentum3D, and may leave a track's other angle in it.
BEHAVIOR = _Behavior(behavior | _track_behavior() | {("*", MOMENTUM): TrackArray, MOMENTUM: TrackRecord})
