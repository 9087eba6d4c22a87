"""Methods that choose their own steps to follow the true flow. Each call is one attempt."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, NamedTuple

import sympy

from integrators.contract import NONNEGATIVE, Field, Method, Ops, Setting, Step, Value
from integrators.runge_kutta.implicit import SDIRK
from integrators.runge_kutta.stages import RungeKutta, combine, run_stages
from integrators.runge_kutta.tableau import Tableau, coefficient

_SAFETY = 0.9
_SHRINK, _GROW = 0.2, 10.0
_LONGEST_STEP = 1e30


class Control(NamedTuple):
    h: Value  # the step to try next
    rate: Value  # at w: the last stage of one step is the first of the next
    peak: Value  # the largest weight so far


@dataclass(frozen=True)
class Adaptive(Method):
    """Keeps each step's error in a weight below atol + rtol·|w|.

    While all the weights are tiny, atol shrinks with them: it would else hide the escape from a saddle.
    """

    rtol: Setting = 1e-9
    atol: Setting = 1e-14

    adaptive: ClassVar[bool] = True
    error_order: ClassVar[int]  # the estimate is of size h to this power

    ranges: ClassVar = {"rtol": sympy.Interval(sympy.Float("1e-15"), 1), "atol": NONNEGATIVE}

    @property
    def tableau(self) -> Tableau:
        raise NotImplementedError

    @property
    def order(self) -> int:
        return self.tableau.order

    @property
    def fixed(self) -> RungeKutta:
        """The same tableau with a fixed step."""
        return RungeKutta(self.tableau, type(self).__name__)

    def squared_error(self, field: Field, w: Value, h: Value, rates: Sequence[Value], weights: Value) -> Value:
        """The estimate's mean square, after multiplying by `weights`. The last rate is that at the new `w`."""
        raise NotImplementedError

    def with_growth(self, field: Field, w: Value, h: Value, before: Value, after: Value, error: Value) -> Value:
        """The squared error, raised where the step hides an instability. `before` and `after` are the rates."""
        return error

    def init(self, field: Field, w: Value, dt: Value) -> Any:
        ops, rate = field.ops, field.rate(w)
        size, speed = ops.largest(ops.abs(w)), ops.largest(ops.abs(rate))
        guess = ops.where((size > 0) & (speed > 0), ops.minimum(0.01 * size / speed, 0.1), 1e-6)
        return Control(ops.where(dt > 0, dt, guess), rate, size)

    def step(self, field: Field, w: Value, state: Control, dt: Value) -> Step:
        ops = field.ops
        h = ops.minimum(state.h, dt)
        new, rates, solved = run_stages(field, self.tableau, w, h, state.rate)
        rate = field.rate(new)
        peak, rtol = ops.maximum(ops.largest(ops.abs(new)), state.peak), ops.const(self.rtol)
        floor = ops.maximum(ops.minimum(rtol * peak, ops.const(self.atol)), 1e-300)
        weights = 1 / (floor + rtol * ops.maximum(ops.abs(new), ops.abs(w)))
        error = self.squared_error(field, new, h, [*rates, rate], weights)
        error = self.with_growth(field, new, h, state.rate, rate, error)
        sound = (error >= 0) & (ops.dot(rate, rate) >= 0) & solved  # false for NaN
        wanted = _SAFETY * ops.exp(ops.log(error) * (-0.5 / self.error_order))
        following = ops.minimum(
            h * ops.where(sound, ops.minimum(ops.maximum(wanted, _SHRINK), _GROW), _SHRINK), _LONGEST_STEP
        )
        w, rate, peak, elapsed = ops.where(sound & (error <= 1), (new, rate, peak, h), (w, state.rate, state.peak, 0))
        return Step(w, Control(following, rate, peak), elapsed)


def _mean_square(ops: Ops, errors: Value) -> Value:
    return ops.dot(errors, errors) * (1 / len(errors))


def _exact(values: Any) -> tuple[sympy.Expr, ...]:
    return tuple(map(coefficient, values))


class DormandPrince(Adaptive):
    """Order 5, with an estimate from order 4: SciPy's RK45."""

    error_order = 5
    tableau = Tableau(
        [
            [],
            ["1/5"],
            ["3/40", "9/40"],
            ["44/45", "-56/15", "32/9"],
            ["19372/6561", "-25360/2187", "64448/6561", "-212/729"],
            ["9017/3168", "-355/33", "46732/5247", "49/176", "-5103/18656"],
        ],
        ["35/384", 0, "500/1113", "125/192", "-2187/6784", "11/84"],
    )
    _ERROR = _exact(["71/57600", 0, "-71/16695", "71/1920", "-17253/339200", "22/525", "-1/40"])

    def squared_error(self, field: Field, w: Value, h: Value, rates: Sequence[Value], weights: Value) -> Value:
        return _mean_square(field.ops, combine(field.ops, h, self._ERROR, rates) * weights)


@cache
def _dop853() -> tuple[Tableau, tuple[sympy.Expr, ...], tuple[sympy.Expr, ...]]:
    from scipy.integrate import DOP853 as source

    return (Tableau(source.A.tolist(), source.B.tolist()), _exact(source.E5.tolist()), _exact(source.E3.tolist()))


class DOP853(Adaptive):
    """Order 8, with estimates from orders 5 and 3. The best choice at tight tolerances."""

    error_order = 8

    @property
    def tableau(self) -> Tableau:
        return _dop853()[0]

    def squared_error(self, field: Field, w: Value, h: Value, rates: Sequence[Value], weights: Value) -> Value:
        ops = field.ops
        fifth, third = (_mean_square(ops, combine(ops, h, row, rates) * weights) for row in _dop853()[1:])
        return ops.where(fifth <= 0, 0, fifth * (fifth / (fifth + 0.01 * third)))


class AdaptiveSDIRK(Adaptive):
    """`SDIRK` with an estimate from order 3, for stiff losses and very long times."""

    error_order = 4
    tableau = SDIRK.tableau
    _ERROR = _exact(["-3/16", "-27/32", "25/32", 0, "1/4", 0])

    def squared_error(self, field: Field, w: Value, h: Value, rates: Sequence[Value], weights: Value) -> Value:
        # The order-3 formula does not damp stiff directions, so its error is passed through the stage's matrix.
        errors = field.solve(
            w, h * field.ops.const(self.tableau.a[0][0]), combine(field.ops, h, self._ERROR, rates), convex=True
        )
        return _mean_square(field.ops, errors * weights)

    def with_growth(self, field: Field, w: Value, h: Value, before: Value, after: Value, error: Value) -> Value:
        # A long implicit step suppresses growth too, so a departure from a saddle that is still below the
        # tolerance would stay there. Along the rates that grow, h is kept below the time to grow e-fold.
        ops = field.ops
        growing = ops.where(ops.abs(after) > ops.abs(before), after, 0 * after)
        v = growing * (1 / ops.maximum(ops.largest(ops.abs(growing)), 1e-300))
        folds = h * ops.dot(v, field.jvp(w, v)) / ops.maximum(ops.dot(v, v), 1e-300)
        return ops.maximum(error, ops.where(folds > 0, ops.exp(2 * self.error_order * ops.log(folds)), 0))
