"""Methods that divide each weight's step by the size of its recent gradients. g is ∇U(w)."""

import dataclasses
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import sympy

from integrators.contract import FRACTION, NONNEGATIVE, Field, Method, Ops, Setting, Step, Value
from integrators.optimizers.gradients import average, gradient


@dataclass(frozen=True)
class Preconditioned(Method):
    """A subclass has `eps`, and divides its step by `preconditioner`."""

    is_frozen: bool = dataclasses.field(default=False, repr=False, kw_only=True)

    @property
    def frozen(self) -> Self:
        """The rule with its divisor held still, and absorbed into the curvature."""
        return dataclasses.replace(self, is_frozen=True)

    def squares(self, ops: Ops, state: Any) -> Value:
        """The estimate of g² that a state holds."""
        raise NotImplementedError

    def preconditioner(self, ops: Ops, state: Any) -> Value:
        """What the step that gave this state was divided by."""
        return 1 if self.is_frozen else ops.sqrt(self.squares(ops, state)) + ops.const(self.eps)  # type: ignore[attr-defined]


class Sums(NamedTuple):
    s: Value
    t: Value  # the step's number, only with lr_decay


@dataclass(frozen=True)
class Adagrad(Preconditioned):
    """s ← s + g², then w ← w - Δt·g/(√s + ε)."""

    lr_decay: Setting = 0
    weight_decay: Setting = 0
    initial_accumulator_value: Setting = 0
    eps: Setting = 1e-10

    ranges: ClassVar = {
        "lr_decay": NONNEGATIVE,
        "weight_decay": NONNEGATIVE,
        "initial_accumulator_value": NONNEGATIVE,
        "eps": NONNEGATIVE,
    }

    def init(self, field: Field, w: Value, dt: Value) -> Any:
        return Sums(0 * w + field.ops.const(self.initial_accumulator_value), None if self.lr_decay == 0 else 0.0)

    def squares(self, ops: Ops, state: Sums) -> Value:
        return state.s

    def preconditioner(self, ops: Ops, state: Sums) -> Value:
        slowing = 1 if state.t is None or self.is_frozen else 1 + ops.const(self.lr_decay) * (state.t - 1)
        return slowing * super().preconditioner(ops, state)

    def step(self, field: Field, w: Value, state: Sums, dt: Value) -> Step:
        g = gradient(field, w, self.weight_decay)
        new = Sums(state.s + g * g, None if state.t is None else state.t + 1)
        return Step(w - dt * (g / self.preconditioner(field.ops, new)), new, dt)


class Squares(NamedTuple):
    v: Value
    m: Value  # only if centered
    b: Value  # only with momentum


@dataclass(frozen=True)
class RMSprop(Preconditioned):
    """v ← α·v + (1 - α)·g², then w ← w - Δt·g/(√v + ε). TensorFlow puts ε under the root; this does not."""

    alpha: Setting = 0.99
    eps: Setting = 1e-8
    weight_decay: Setting = 0
    momentum: Setting = 0
    centered: bool = False

    ranges: ClassVar = {
        "alpha": sympy.Interval(0, 1),
        "eps": NONNEGATIVE,
        "weight_decay": NONNEGATIVE,
        "momentum": NONNEGATIVE,
    }

    def init(self, field: Field, w: Value, dt: Value) -> Any:
        return Squares(0 * w, 0 * w if self.centered else None, None if self.momentum == 0 else 0 * w)

    def squares(self, ops: Ops, state: Squares) -> Value:
        return ops.abs(state.v - state.m * state.m) if self.centered else state.v  # rounding can make it negative

    def step(self, field: Field, w: Value, state: Squares, dt: Value) -> Step:
        ops, g = field.ops, gradient(field, w, self.weight_decay)
        m = average(ops, state.m, g, self.alpha) if self.centered else None
        new = Squares(average(ops, state.v, g * g, self.alpha), m, None)
        direction = g / self.preconditioner(ops, new)
        if state.b is not None:
            direction = ops.const(self.momentum) * state.b + direction
            new = new._replace(b=direction)
        return Step(w - dt * direction, new, dt)


class Moments(NamedTuple):
    m: Value
    v: Value
    c1: Value  # 1 - β₁ᵗ
    c2: Value  # 1 - β₂ᵗ
    peak: Value  # the largest v so far, only with amsgrad


@dataclass(frozen=True)
class Adam(Preconditioned):
    """m and v average g and g², and w ← w - Δt·m̂/(√v̂ + ε), with m̂ = m/(1 - β₁ᵗ) and v̂ = v/(1 - β₂ᵗ)."""

    betas: tuple[Setting, Setting] = (0.9, 0.999)
    eps: Setting = 1e-8
    weight_decay: Setting = 0
    amsgrad: bool = False

    ranges: ClassVar = {"betas": FRACTION, "eps": NONNEGATIVE, "weight_decay": NONNEGATIVE}

    def __post_init__(self) -> None:
        if not isinstance(self.betas, tuple | list) or len(self.betas) != 2:
            raise ValueError(f"{type(self).__name__} has betas={self.betas!r}; give a pair such as (0.9, 0.999).")
        object.__setattr__(self, "betas", tuple(self.betas))
        super().__post_init__()

    def init(self, field: Field, w: Value, dt: Value) -> Any:
        return Moments(0 * w, 0 * w, 0.0, 0.0, 0 * w if self.amsgrad else None)

    def decay(self, field: Field, w: Value, dt: Value) -> tuple[Value, Value]:
        """The weights to step from, and the gradient."""
        return w, gradient(field, w, self.weight_decay)

    def step(self, field: Field, w: Value, state: Moments, dt: Value) -> Step:
        ops, (first, second) = field.ops, self.betas
        w, g = self.decay(field, w, dt)
        m, c1 = average(ops, state.m, g, first), average(ops, state.c1, 1, first)
        v, c2 = average(ops, state.v, g * g, second), average(ops, state.c2, 1, second)
        new = Moments(m, v, c1, c2, ops.maximum(v, state.peak) if self.amsgrad else None)
        return Step(w - (dt / c1) * (m / super().preconditioner(ops, new)), new, dt)

    def preconditioner(self, ops: Ops, state: Moments) -> Value:
        return state.c1 * super().preconditioner(ops, state)

    def squares(self, ops: Ops, state: Moments) -> Value:
        return (state.peak if self.amsgrad else state.v) * (1 / state.c2)


@dataclass(frozen=True)
class AdamW(Adam):
    """Adam with its decay apart from the gradient: w is first multiplied by 1 - Δt·weight_decay."""

    weight_decay: Setting = 0.01

    def decay(self, field: Field, w: Value, dt: Value) -> tuple[Value, Value]:
        return (1 - dt * field.ops.const(self.weight_decay)) * w, -field.rate(w)
