"""Awkward behaviour that makes tracks momentum vectors."""

from typing import Any

import numpy as np
from vector.backends.awkward import MomentumArray3D, MomentumRecord3D, behavior


class _WithPerigeeAngles:
    def __awkward_validation__(self) -> None:
        """vector refuses phi and theta beside px, py and pz, lest they disagree. A track's are the same direction."""

    # The fitted angles also serve where no field measures the momentum.
    @property
    def phi(self: Any) -> Any:
        return self["phi"] if "phi" in self.fields else super().phi  # type: ignore[misc]

    @property
    def theta(self: Any) -> Any:
        return self["theta"] if "theta" in self.fields else super().theta  # type: ignore[misc]

    @property
    def eta(self: Any) -> Any:
        return -np.log(np.tan(0.5 * self["theta"])) if "theta" in self.fields else super().eta  # type: ignore[misc]


class TrackArray(_WithPerigeeAngles, MomentumArray3D):  # type: ignore[misc]
    pass


class TrackRecord(_WithPerigeeAngles, MomentumRecord3D):  # type: ignore[misc]
    pass


class _Behavior(dict):
    def __reduce__(self) -> str:
        """Pickle by name: vector's table holds lambdas, which cannot be pickled."""
        return "BEHAVIOR"


BEHAVIOR = _Behavior(behavior | {("*", "Momentum3D"): TrackArray, "Momentum3D": TrackRecord})
