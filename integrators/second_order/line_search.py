"""How far to go along a direction. Δt is the first length tried, and each step counts as Δt of time."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import sympy

from integrators.contract import Field, Method, Ops, Setting, Step, Value

_MAX_TRIALS = 80
_NOISE = 1e-14  # of the loss, below which a rise is rounding


def _moves(ops: Ops, w: Value, step: Value) -> Value:
    """Whether a step is large enough to change the weights."""
    return ops.largest(ops.abs(step)) > 1e-16 * ops.largest(ops.abs(w))


def _lowers(ops: Ops, before: Value, after: Value, gain: Value) -> Value:
    return after <= before - gain + _NOISE * ops.abs(before)


@dataclass(frozen=True)
class Backtracking(Method):
    """Gradient descent whose length shrinks from Δt until the loss falls by `sufficient`·length·‖∇U‖²."""

    shrink: Setting = 0.5
    sufficient: Setting = 1e-4

    natural_dt: ClassVar[float | None] = 1.0

    ranges: ClassVar = {"shrink": sympy.Interval.open(0, 1), "sufficient": sympy.Interval.open(0, 1)}

    def step(self, field: Field, w: Value, state: Any, dt: Value) -> Step:
        ops, rate, value = field.ops, field.rate(w), field.value(w)
        gain, shrink = ops.const(self.sufficient) * ops.dot(rate, rate), ops.const(self.shrink)

        def too_long(length: Value) -> Value:
            return ~_lowers(ops, value, field.value(w + length * rate), length * gain) & _moves(ops, w, length * rate)

        return Step(w + ops.iterate(too_long, lambda length: shrink * length, dt, 20 * _MAX_TRIALS) * rate, state, dt)


class _Bracket(NamedTuple):
    """A good length lies between `low`, which is downhill from the start, and `high`."""

    low: Value
    high: Value
    trial: Value
    rate: Value  # at `low`
    found: Value


def _narrowed(ops: Ops, old: _Bracket, too_far: Value, rate: Value, found: Value) -> _Bracket:
    """The bracket after a trial; the next trial bisects it, or doubles while it has no end."""
    low, high, rate = ops.where(too_far & ~found, (old.low, old.trial, old.rate), (old.trial, old.high, rate))
    return _Bracket(low, high, ops.where(high < math.inf, (low + high) / 2, 2 * low), rate, found)


def wolfe(field: Field, w: Value, rate: Value, direction: Value, first: Value) -> tuple[Value, Value]:
    """A length at which the loss has fallen and its slope has eased (the weak Wolfe conditions), and the rate there."""
    ops, value, descent = field.ops, field.value(w), field.ops.dot(rate, direction)

    def attempt(now: _Bracket) -> _Bracket:
        z = w + now.trial * direction
        there = field.rate(z)
        lower = _lowers(ops, value, field.value(z), 1e-4 * now.trial * descent)
        return _narrowed(ops, now, ~lower, there, lower & (ops.dot(there, direction) <= 0.9 * descent))

    def searching(now: _Bracket) -> Value:
        return ~now.found & _moves(ops, w, (now.trial - now.low) * direction)

    end = ops.iterate(searching, attempt, _Bracket(0.0, math.inf, first, rate, ~(descent > 0)), _MAX_TRIALS)
    return end.low, end.rate


@dataclass(frozen=True)
class ExactLineSearch(Method):
    """Steepest descent to a minimum along the gradient, by Newton's method inside a bracket."""

    natural_dt: ClassVar[float | None] = 1.0

    def step(self, field: Field, w: Value, state: Any, dt: Value) -> Step:
        ops, rate, value = field.ops, field.rate(w), field.value(w)
        descent = ops.dot(rate, rate)

        def newton(length: Value, pull: Value) -> Value:
            return length - pull / ops.dot(field.jvp(w + length * rate, rate), rate)

        def attempt(now: _Bracket) -> _Bracket:
            z = w + now.trial * rate
            pull, lower = ops.dot(field.rate(z), rate), _lowers(ops, value, field.value(z), 0)
            guess = newton(now.trial, pull)
            settled = (ops.abs(pull) <= 1e-12 * descent) | ~_moves(ops, z, (guess - now.trial) * rate)
            new = _narrowed(ops, now, ~(lower & (pull > 0)), now.rate, lower & settled)
            return new._replace(trial=ops.where((new.low < guess) & (guess < new.high), guess, new.trial))

        def searching(now: _Bracket) -> Value:
            return ~now.found & _moves(ops, w, (now.trial - now.low) * rate)

        guess = newton(0, descent)
        first = ops.where((guess > 0) & (guess < math.inf), guess, dt)
        end = ops.iterate(searching, attempt, _Bracket(0.0, math.inf, first, 0.0, ~(descent > 0)), _MAX_TRIALS)
        return Step(w + end.low * rate, state, dt)
