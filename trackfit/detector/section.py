"""What all sections of a detector file have in common."""

from numbers import Real
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field


class Section(BaseModel):
    """Immutable, with no unknown keys and no infinite numbers."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def listed(value: Any) -> Any:
    """One value stands for a list of one."""
    return [value] if isinstance(value, Real | str | dict | Section) else value


def doubled(value: Any) -> Any:
    return [value, value] if isinstance(value, Real | str) else value


def _not_zero(vector: tuple[float, float, float]) -> tuple[float, float, float]:
    if not any(vector):
        raise ValueError("a direction cannot be zero")
    return vector


def _rising(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] >= pair[1]:
        raise ValueError("the lower limit comes first, and must be below the upper one")
    return pair


Lowercase = Annotated[str, AfterValidator(str.lower)]
Positive = Annotated[float, Field(gt=0)]
NotNegative = Annotated[float, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Vector = tuple[float, float, float]
Direction = Annotated[Vector, AfterValidator(_not_zero)]
Range = Annotated[tuple[float, float], AfterValidator(_rising)]
PositivePair = Annotated[tuple[Positive, Positive], BeforeValidator(doubled)]  # one number stands for both
Numbers = Annotated[tuple[float, ...], BeforeValidator(listed), Field(min_length=1)]  # one number, or a list
PositiveNumbers = Annotated[tuple[Positive, ...], BeforeValidator(listed), Field(min_length=1)]
Integers = Annotated[tuple[int, ...], BeforeValidator(listed)]
