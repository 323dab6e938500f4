"""The stepper: carry a track through the field, on one helix or, in a map, on short pieces of helices."""

from math import copysign

from trackfit.core.jit.kernel import formula, routine
from trackfit.core.jit.lanes import any_of, broadcast, where
from trackfit.core.maths.vectors import Vec, minus, norm, scaled, shifted, unit
from trackfit.detector.field import Field, field_at
from trackfit.propagation.helix import Helix, helix_jacobian, helix_of, moved
from trackfit.propagation.state import Matrix5, State, chained, diagonal

MAX_STEPS = 2000  # through a map in one move; only a diverging fit needs more
# A step through a map is halved while the field changes, or departs from a line, by these shares of its tolerance.
MAX_CHANGE, MAX_NONLINEARITY, MAX_HALVINGS = 0.1, 0.005, 6


@formula
def transport(field: Field, state: State, path: float) -> tuple[State, Matrix5]:
    """The state after a signed path length through no material, and the Jacobian of that move."""
    local = field_at(field, state.position)
    return transport_on(field, state, local, helix_of(state, local), path)


@routine
def transport_on(field: Field, state: State, local: Vec, helix: Helix, path: float) -> tuple[State, Matrix5]:
    """`transport`, for a caller that has the field at the state, and its helix, at hand."""
    jacobian, remaining = broadcast(diagonal(1.0, 1.0, 1.0, 1.0, 1.0), path), path
    for steps in range(1, MAX_STEPS + 1):
        step, moves = remaining, abs(remaining) > 0.0
        if not any_of(moves):
            break
        if field.grid.is_map:
            # Where the field is zero, each step would otherwise triple the rounding error of the direction's length.
            state = State(state.position, where(moves, unit(state.direction), state.direction), state.u, state.qop)
            step, mean, local = _step_in_map(field, state, local, remaining)
            step, helix = step if steps < MAX_STEPS else remaining, helix_of(state, mean)
        one_step = helix_jacobian(helix, state, step)
        further = moved(helix, step), (broadcast(one_step, path) if steps == 1 else chained(one_step, jacobian))
        state, jacobian = where(moves, further, (state, jacobian))
        remaining -= step
    return state, jacobian


@formula
def _step_in_map(field: Field, state: State, start: Vec, path: float) -> tuple[float, Vec, Vec]:
    """A step over which the field is nearly uniform, the mean field on it (Simpson), and the field at its end."""
    step = copysign(min(abs(path), field.grid.longest_step), path)
    middle = end = field_at(field, shifted(state.position, state.direction, step))
    for halvings in range(MAX_HALVINGS + 1):
        middle = field_at(field, shifted(state.position, state.direction, 0.5 * step))
        change, nonlinearity = minus(end, start), shifted(minus(start, middle), minus(end, middle), 1.0)
        is_long = max(norm(change) / MAX_CHANGE, norm(nonlinearity) / MAX_NONLINEARITY) > field.grid.tolerance
        if halvings == MAX_HALVINGS or not any_of(is_long):
            break
        step, end = where(is_long, (0.5 * step, middle), (step, end))
    return step, scaled(shifted(shifted(start, middle, 4.0), end, 1.0), 1 / 6), end
