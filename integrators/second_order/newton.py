"""Newton's method, safeguarded where the Hessian is singular."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from integrators.contract import Field, Method, Step, Value

_FIRST_DAMPING = 1e-14  # per unit of the gradient's size: no more than rounding on a regular Hessian
_GROWTH = 8
_MAX_TRIES = 24
_NOISE = 1e-13


class _Trial(NamedTuple):
    damping: Value
    step: Value
    trusted: Value


@dataclass(frozen=True)
class Newton(Method):
    """w ← w + Δt·s, where (H + μI)·s = -∇U. Δt = 1 is the classical method.

    The damping μ vanishes with the gradient. It is raised until the loss changes about as its quadratic
    model says, which keeps the step finite where H is singular. Like the classical method this goes to
    any fixed point, saddles and maxima too; with `descend=True` it only goes downhill.
    """

    descend: bool = False

    natural_dt: ClassVar[float | None] = 1.0

    def init(self, field: Field, w: Value, dt: Value) -> Any:
        return field.ops.const(_FIRST_DAMPING)

    def step(self, field: Field, w: Value, state: Any, dt: Value) -> Step:
        ops, rate, value = field.ops, field.rate(w), field.value(w)
        size = ops.largest(ops.abs(rate))

        def attempt(last: _Trial) -> _Trial:
            damping = last.damping * _GROWTH
            h = 1 / (damping * size)
            step = h * field.solve(w, h, rate, convex=self.descend)
            predicted = -ops.dot(step, rate + field.jvp(w, step) / 2)
            change, noise = field.value(w + step) - value, _NOISE * ops.abs(value)
            if self.descend:
                return _Trial(damping, step, (change <= predicted / 4 + noise) & (predicted <= 0))
            return _Trial(damping, step, ops.abs(change - predicted) <= ops.abs(predicted) / 2 + noise)

        first = _Trial(state / _GROWTH, 0 * rate, size <= 0)
        end = ops.iterate(lambda trial: ~trial.trusted, attempt, first, _MAX_TRIES)
        # Where no trial is trusted the gradient is only rounding, and the weights stay.
        step = ops.where(end.trusted, end.step, 0 * rate)
        relaxed = ops.maximum(end.damping / _GROWTH**2, _FIRST_DAMPING)
        return Step(w + dt * step, ops.where(end.trusted, relaxed, _FIRST_DAMPING), dt)
