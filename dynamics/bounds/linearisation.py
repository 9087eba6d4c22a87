"""A method's own step, run symbolically an infinitesimal distance from rest.

Nothing here knows a method: its Jacobian is the one-sided limit of what its `step` does on a quadratic.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import sympy
from sympy.logic.boolalg import Boolean

from dynamics.algebra.budget import Undecided
from dynamics.results import dt
from integrators.contract import Method, take_step
from symbolic.formulas.functions import Magnitude
from symbolic.readings.expressions import ExpressionOps, elementwise, exactly, is_condition
from symbolic.readings.ops import Ops, Value
from symbolic.readings.trees import refill, scalars, vector

SIZE = sympy.Dummy("L", positive=True)  # a curvature's magnitude
_EPSILON = sympy.Dummy("epsilon", positive=True)
_LATE = sympy.Dummy("step", positive=True)  # a step counter, after very many steps
_CHECKED_STEPS = 4
NOT_LINEAR = "its step has no linearisation at a fixed point"


def _leading(gap: sympy.Expr) -> sympy.Expr:
    """What has the sign of `gap` at every small enough distance."""
    if gap.free_symbols == {_EPSILON}:
        with suppress(ValueError):  # a ratio of polynomials, which expanding it as an expression takes seconds to find
            ratio = sympy.QQ.frac_field(_EPSILON).from_sympy(gap)
            return sympy.QQ.to_sympy(ratio.numer.terms()[-1][1] / ratio.denom.terms()[-1][1]) if ratio else sympy.S.Zero
    gap = sympy.cancel(gap)
    return gap.as_leading_term(_EPSILON) if gap != 0 else gap


class _NearRest(ExpressionOps):
    """Branches are taken as they are for every small enough distance."""

    maximum, minimum = Ops.maximum, Ops.minimum

    def holds(self, condition: Value) -> bool:
        if isinstance(condition, sympy.Rel):
            condition = condition.func(sympy.factor(_leading(condition.lhs - condition.rhs)), 0)
        elif isinstance(condition, Boolean) and condition.args:
            condition = condition.func(*map(self.holds, condition.args))
        if condition not in (True, False):
            raise Undecided("it chooses its step by a test on the loss, so it has no linearisation")
        return bool(condition)

    def primitive(self, name: str, *args: Value) -> Value:
        if name == "where":
            return elementwise(lambda test, a, b: exactly(a if self.holds(test) else b), *args)
        return super().primitive(name, *args)

    def apply(self, function: Any, *args: sympy.Expr) -> sympy.Expr:
        if function is Magnitude:
            with suppress(Undecided):
                return -args[0] if self.holds(args[0] < 0) else args[0]
        return super().apply(function, *map(sympy.factor, args))

    def iterate(self, condition: Any, body: Any, state: Any, limit: int = 100) -> Any:
        return super().iterate(condition, body, refill(state, map(exactly, scalars(state))), limit)


class QuadraticField:
    """U = (w - centre)·H·(w - centre)/2. `requirements` gathers what must be positive for its solves."""

    is_full_batch = True

    def __init__(self, curvatures: Sequence[sympy.Expr], params: Mapping[str, sympy.Expr], centre: Any = 0) -> None:
        self.ops = _NearRest(params)
        self.curvatures, self.centre = vector(curvatures), centre
        self.requirements: set[sympy.Expr] = set()

    def value(self, w: Value) -> Value:
        return self.ops.dot(w - self.centre, self.curvatures * (w - self.centre)) / 2

    def rate(self, w: Value) -> Value:
        return self.jvp(w, w - self.centre)

    def jvp(self, w: Value, v: Value) -> Value:
        return vector(
            sympy.expand(exactly(x)) if exactly(x).is_polynomial() else sympy.cancel(exactly(x))
            for x in -self.curvatures * v
        )

    def solve(self, w: Value, h: Value, b: Value, convex: bool = False) -> Value:
        pivots = 1 + exactly(h) * self.curvatures
        if convex and exactly(h).has(_EPSILON):
            pivots = self.ops.where(pivots > 0, pivots, -pivots)
        elif convex:
            self.requirements |= set(pivots)
        return vector(map(sympy.cancel, b / pivots))

    def implicit(self, base: Value, h: Value) -> tuple[Value, Value]:
        """Past its requirement the quadratic's root is a maximum of what the real step descends."""
        return self.centre + self.solve(base, h, base - self.centre, convex=True), True


@dataclass(frozen=True)
class Linearisation:
    """On one direction of curvature ±`SIZE`. The weight is the Jacobian's first coordinate.

    The others are the parts of the method's state that both feel the weight and act on it.
    """

    jacobian: sympy.ImmutableMatrix
    requirements: tuple[sympy.Expr, ...]
    decays: bool  # it does not rest at a fixed point away from zero
    is_linear: bool  # on a quadratic, at any distance


def linearise(method: Method, sign: int, params: Mapping[str, sympy.Expr]) -> Linearisation:
    try:
        field = QuadraticField([sign * SIZE], params)
        advance, rest = _at_rest(method, field, dt)
        nearby = vector([_EPSILON])
        begun = method.init(field, nearby, dt)
        method.step(field, nearby, begun, dt)  # a real first step must not need a test either
        moved = [i for i, x in enumerate(scalars((nearby, begun))) if exactly(x).has(_EPSILON)]
        jacobian = _jacobian(advance, rest, moved)
        reached = advance([_EPSILON, *rest[1:]])[0]
        is_linear = sympy.cancel(reached - jacobian[0, 0] * _EPSILON) == 0
        if sign:
            _check_linear(method, sign, params, jacobian)
        away = QuadraticField([sign * SIZE], params, centre=1)
        w = vector([sympy.S.One])
        state = method.init(away, w, dt)
        decays = sympy.cancel(method.step(away, w, state, dt).w[0] - 1) != 0
    except (TypeError, ZeroDivisionError, sympy.PoleError, NotImplementedError):
        raise Undecided(NOT_LINEAR) from None
    requirements = tuple(x for x in sympy.ordered(field.requirements) if not x.is_positive)
    return Linearisation(jacobian, requirements, decays, is_linear)


Map = Callable[[Sequence[Any]], list[Any]]


def _at_rest(method: Method, field: QuadraticField, step_size: sympy.Expr) -> tuple[Map, list[Any]]:
    """The step as a map of (weights, state), and the point where it rests once the state has settled."""
    zero = vector([sympy.S.Zero] * len(field.curvatures))
    shape = (zero, method.init(field, zero, step_size))

    def advance(point: Sequence[Any]) -> list[Any]:
        w, state = refill(shape, point)
        step = take_step(method, field, w, state, step_size)
        return [exactly(x) for x in scalars((step.w, step.state))]

    rest = [exactly(x) for x in scalars(shape)]
    history = [list(rest), advance(rest)]
    for index, moved in enumerate(history[1]):
        if is_condition(moved):
            rest[index] = moved
        elif sympy.simplify(moved - rest[index]) != 0:  # such as Adam's βᵗ
            image = sympy.expand(advance([*rest[:index], _LATE, *rest[index + 1 :]])[index])
            factor, offset = image.diff(_LATE), image.subs(_LATE, 0)
            if index < len(zero) or factor.has(_LATE) or image.has(sympy.nan, sympy.zoo):
                raise Undecided(NOT_LINEAR)
            while len(history) < _CHECKED_STEPS:
                history.append(advance(history[-1]))
            gaps = (new[index] - factor * old[index] - offset for old, new in itertools.pairwise(history))
            if any(sympy.simplify(gap) != 0 for gap in gaps) or (factor.is_number and not -1 < factor <= 1):
                raise Undecided("its state does not settle, even at a fixed point")
            rest[index] = _LATE if factor == 1 else sympy.cancel(offset / (1 - factor))
    return advance, rest


def _slope(moved: Any, rest: Any) -> sympy.Expr:
    """The one-sided derivative in the distance."""
    if is_condition(moved) or not moved.has(_EPSILON):
        if not (is_condition(moved) or rest.has(_LATE) or sympy.simplify(moved - rest) == 0):
            raise Undecided(NOT_LINEAR)
        return sympy.S.Zero
    start, slope = (x.subs(_EPSILON, 0) for x in (moved, moved.diff(_EPSILON)))
    if not sympy.cancel(start - rest).is_zero or slope.has(sympy.nan, sympy.zoo, sympy.oo):
        slope = sympy.limit((moved - rest) / _EPSILON, _EPSILON, 0, "+")
    if slope.has(_LATE):
        slope = sympy.limit(slope, _LATE, sympy.oo)
    if slope.has(sympy.nan, sympy.zoo, sympy.oo, -sympy.oo, sympy.Limit, sympy.AccumBounds):
        raise Undecided(NOT_LINEAR)
    return sympy.cancel(slope)


def _jacobian(advance: Map, rest: Sequence[Any], first: Sequence[int]) -> sympy.ImmutableMatrix:
    """`first` lists the coordinates that a start away from rest displaces."""
    reached, columns = list(first), {}
    for j in reached:
        moved = advance([*rest[:j], rest[j] + _EPSILON, *rest[j + 1 :]])
        columns[j] = list(map(_slope, moved, rest))
        reached += [i for i, slope in enumerate(columns[j]) if slope != 0 and i not in reached]
    acting = [0]
    for i in acting:
        acting += [j for j in reached if columns[j][i] != 0 and j not in acting]
    return sympy.ImmutableMatrix([[columns[j][i] for j in acting] for i in acting])


def _check_linear(method: Method, sign: int, params: Mapping[str, sympy.Expr], jacobian: sympy.Matrix) -> None:
    """Two steps on two unequal curvatures must be what the Jacobian predicts for each on its own."""
    sizes, start, step_size = (sympy.Rational(1, 3), sympy.Rational(5, 4)), (2, -3), sympy.Rational(1, 7)
    advance, rest = _at_rest(method, QuadraticField([sign * size for size in sizes], params), step_size)
    moved = advance(advance([start[0] * _EPSILON, start[1] * _EPSILON, *rest[2:]]))
    for size, distance, reached in zip(sizes, start, moved, strict=False):
        predicted = (jacobian.xreplace({SIZE: size, dt: step_size}) ** 2)[0, 0] * distance
        if sympy.cancel(_slope(reached, sympy.S.Zero) - predicted) != 0:
            raise Undecided("its step couples the directions, so it has no linearisation")
