"""Methods that remember earlier gradients. g is ∇U(w)."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import sympy

from integrators.contract import FRACTION, NONNEGATIVE, Field, Method, Setting, Step, Value
from integrators.optimizers.gradients import gradient


class Velocity(NamedTuple):
    v: Value
    started: Value = None  # only with dampening, which spares the first gradient


@dataclass(frozen=True)
class Momentum(Method):
    """Heavy ball: v ← β·v + g, then w ← w - Δt·v. Stable for Δt·λ < 2(1 + β).

    This is `torch.optim.SGD(momentum=β)`. Texts that put Δt inside v agree with it at a constant Δt.
    """

    momentum: Setting = 0.9
    dampening: Setting = 0
    weight_decay: Setting = 0

    ranges: ClassVar = {
        "momentum": sympy.Interval(-1, sympy.oo),
        "weight_decay": NONNEGATIVE,
        "dampening": sympy.Interval(0, 1),
    }

    def init(self, field: Field, w: Value, dt: Value) -> Any:
        return Velocity(0 * w, None if self.dampening == 0 or self.momentum == 0 else 0.0)

    def step(self, field: Field, w: Value, state: Velocity, dt: Value) -> Step:
        ops, g = field.ops, gradient(field, w, self.weight_decay)
        if state.started is None:
            new = Velocity(ops.const(self.momentum) * state.v + g)
        else:
            new = Velocity(
                ops.const(self.momentum) * state.v + (1 - ops.const(self.dampening) * state.started) * g, 1.0
            )
        return Step(w - dt * new.v, new, dt)


@dataclass(frozen=True)
class Nesterov(Method):
    """v ← β·v + g, then w ← w - Δt·(g + β·v). Stable for Δt·λ < 2(1 + β)/(1 + 2β).

    As in `torch.optim.SGD(nesterov=True)`, w is the look-ahead point of the textbook form.
    """

    momentum: Setting = 0.9
    weight_decay: Setting = 0

    ranges: ClassVar = {"momentum": FRACTION, "weight_decay": NONNEGATIVE}

    def init(self, field: Field, w: Value, dt: Value) -> Any:
        return Velocity(0 * w)

    def step(self, field: Field, w: Value, state: Velocity, dt: Value) -> Step:
        beta, g = field.ops.const(self.momentum), gradient(field, w, self.weight_decay)
        v = beta * state.v + g
        return Step(w - dt * (g + beta * v), Velocity(v), dt)


class LastGradient(NamedTuple):
    g: Value


@dataclass(frozen=True)
class TwoGradient(Method):
    """w ← w - Δt·(gₜ + η·gₜ₋₁), with no gradient before the first.

    Often called momentum, but not heavy ball: it is stable for Δt·λ < 2/(1 - η) while -1 < η ≤ 1/3, and
    for Δt·λ < 1/η above.
    """

    eta: Setting

    ranges: ClassVar = {"eta": sympy.Reals}

    def init(self, field: Field, w: Value, dt: Value) -> Any:
        return LastGradient(0 * w)

    def step(self, field: Field, w: Value, state: LastGradient, dt: Value) -> Step:
        g = -field.rate(w)
        return Step(w - dt * (g + field.ops.const(self.eta) * state.g), LastGradient(g), dt)
