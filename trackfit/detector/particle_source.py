"""The [source] section: the particles that simulation sends through a detector. Reconstruction never reads it."""

from math import pi
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from trackfit.core.errors import suggest
from trackfit.detector.particles import NAMES
from trackfit.detector.section import Direction, NotNegative, Positive, Section, Vector, doubled, listed

MAX_PER_EVENT = 2_000_000  # particles, and also noise hits


def _known(name: str) -> str:
    if name not in NAMES:
        raise ValueError(f'"{name}" is not a known particle. {suggest(name, NAMES)}')
    return name


def _ordered(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise ValueError("the lower limit comes first")
    return pair


Names = Annotated[tuple[Annotated[str, AfterValidator(_known)], ...], BeforeValidator(listed), Field(min_length=1)]
Count = Annotated[int, Field(ge=1)]
Eta = Annotated[float, Field(ge=-20, le=20)]
# One value, or the limits of a uniform distribution.
Span = Annotated[tuple[float, float], BeforeValidator(doubled), AfterValidator(_ordered)]
EtaSpan = Annotated[tuple[Eta, Eta], BeforeValidator(doubled), AfterValidator(_ordered)]
PositiveSpan = Annotated[tuple[Positive, Positive], BeforeValidator(doubled), AfterValidator(_ordered)]


class Gun(Section):
    """Particles of chosen kinds and momenta: over a range of eta and phi, or in a cone about a direction."""

    particle: Names = ("mu-", "mu+")
    count: Count = 1  # from each vertex
    vertices: Count = 1
    momentum: PositiveSpan | None = None  # 1 GeV, if none of these three is given
    pt: PositiveSpan | None = None
    kinetic_energy: PositiveSpan | None = None
    eta: EtaSpan | None = None  # -1 to 1, if there is no direction either
    phi: Span | None = None
    direction: Direction | None = None
    divergence: NotNegative | None = None  # the Gaussian width of each slope about `direction`
    position: Vector | None = None  # the beam's centre, if not given
    spread: tuple[NotNegative, NotNegative, NotNegative] | None = None  # the beam's sigma, or 0 about `position`

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(span is not None for span in (self.momentum, self.pt, self.kinetic_energy)) > 1:
            raise ValueError("give only one of momentum, pt and kinetic_energy")
        if self.direction and (self.eta or self.phi):
            raise ValueError("give either direction, or eta and phi")
        if self.divergence is not None and not self.direction:
            raise ValueError("divergence needs a direction")
        if self.pt and self.direction and not any(self.direction[:2]):
            raise ValueError("a gun along z has no pt; give momentum")
        return self


class Collisions(Section):
    """Soft hadronic collisions in the beam spot, with beams along z."""

    pileup: Count = 1  # collisions in each event
    multiplicity: NotNegative = 20.0  # this and the next two are Poisson means for each collision
    k0s: NotNegative = 0.0
    lambdas: NotNegative = 0.0
    min_pt: Positive = 0.15
    mean_pt: Positive = 0.65
    eta: EtaSpan = (-2.5, 2.5)
    phi: Span = (-pi, pi)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.mean_pt <= self.min_pt:
            raise ValueError(f"mean_pt ({self.mean_pt:g}) must be above min_pt ({self.min_pt:g})")
        return self


class Cosmics(Section):
    """Muons as at sea level."""

    count: Count = 1
    min_momentum: Positive = 1.0
    down: Direction = (0.0, -1.0, 0.0)
    radius: Positive | None = None  # they are aimed within this distance of the detector's middle


class Source(Section):
    """Every generator that is given adds to each event. With none, simulation picks one that suits the layers."""

    gun: Gun | None = None
    collisions: Collisions | None = None
    cosmics: Cosmics | None = None
    noise: Annotated[float, Field(ge=0, le=MAX_PER_EVENT)] = 0.0  # the mean number of noise hits in an event
    time_spread: NotNegative = 0.2  # ns: the Gaussian width of the vertices' times
    noise_window: NotNegative = 25.0  # ns: noise hits come evenly from time 0 to this
    max_turns: Annotated[float, Field(gt=0, le=1000)] = 20.0  # a particle is dropped after so many turns in the field

    @property
    def particles_per_event(self) -> float:
        """On average, before decays."""
        count: float = self.gun.count * self.gun.vertices if self.gun else 0
        if collisions := self.collisions:
            count += collisions.pileup * max(collisions.multiplicity + collisions.k0s + collisions.lambdas, 1)
        return count + (self.cosmics.count if self.cosmics else 0)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.particles_per_event > MAX_PER_EVENT:
            raise ValueError(
                f"{self.particles_per_event:,.0f} particles an event is over the limit of {MAX_PER_EVENT:,}"
            )
        return self
