"""The linearised map at a fixed point, as one mode for each eigenvalue of the Hessian."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import mpmath
import numpy as np
import sympy

from dynamics.algebra import cells, spectra
from dynamics.algebra.budget import Undecided
from dynamics.algebra.cells import Case, Span
from dynamics.bounds.linearisation import SIZE
from dynamics.bounds.modes import Mode, mode_of
from dynamics.results import dt
from integrators.contract import Method
from symbolic.formulas.names import real_twins
from symbolic.formulas.stable import stabilise
from symbolic.readings.arrays import ArrayOps

_DIGITS = 50


class Direction(NamedTuple):
    sign: int  # a formula that may have either sign counts as positive
    size: sympy.Expr
    mode: Mode


@dataclass(frozen=True)
class FullBatch:
    directions: tuple[Direction, ...]

    @classmethod
    def of(cls, method: Method, eigenvalues: Sequence[Any], params: Mapping[str, sympy.Expr]) -> "FullBatch":
        directions = []
        for given in eigenvalues:
            value = sympy.sympify(given, strict=True) if given else sympy.S.Zero
            negative = (
                value.xreplace(real_twins(value.free_symbols)).is_nonpositive
                if value.free_symbols
                else float(value) < 0
            )
            sign = 0 if value == 0 else -1 if negative else 1
            directions.append(Direction(sign, sign * value, mode_of(method, sign, params)))
        return cls(tuple(directions))

    @property
    def across(self) -> list[Direction]:
        return [direction for direction in self.directions if direction.sign]

    @property
    def curvatures(self) -> list[sympy.Expr]:
        return [direction.size for direction in self.across]

    def multipliers(self) -> tuple[sympy.Expr, ...] | None:
        if any(len(mode.multipliers) < mode.linear.jacobian.rows for *_, mode in self.directions):
            return None
        return tuple(m.xreplace({SIZE: size}) for _, size, mode in self.directions for m in mode.multipliers)

    def polynomials(self, z: sympy.Symbol) -> tuple[sympy.Expr, ...]:
        return tuple(
            sympy.Add(*(c.xreplace({SIZE: size}) * z**k for k, c in enumerate(reversed(mode.coefficients))))
            for _, size, mode in self.directions
        )

    def numbers(self, step: sympy.Expr, neutral: bool) -> list[Any]:
        """The multipliers in high precision. A step that leaves by another root counts as infinite."""
        context = mpmath.mp.clone()
        context.dps = _DIGITS
        found = []
        for _, size, mode in self.directions if neutral else self.across:
            values = {dt: step, SIZE: size.evalf(_DIGITS)}
            matrix = mode.linear.jacobian.xreplace(values).evalf(_DIGITS)
            if not cells.all_positive(mode.linear.requirements)(values) or matrix.has(sympy.zoo):
                found.append(context.inf)
            else:
                entries = context.matrix(matrix.tolist())
                found += [entries[0, 0]] if matrix.rows == 1 else context.eig(entries, left=False, right=False)
        return found

    def radius(self, steps: Any, params: Mapping[str, Any] | None = None) -> Any:
        """The largest multiplier's magnitude, in floats, for arrays of step sizes and of parameters."""
        with np.errstate(all="ignore"):
            sizes = ArrayOps(params).evaluate([stabilise(size) for size in self.curvatures], {})
        return reduce(
            np.maximum, (d.mode.radius(steps, size, params) for d, size in zip(self.across, sizes, strict=True))
        )

    def stable_steps(self) -> list[Case]:
        families = []
        for sign in (1, -1):
            directions = [d for d in self.across if d.sign == sign]
            if not directions:
                continue
            mode, sizes = directions[0].mode, list(dict.fromkeys(d.size for d in directions))
            if mode.scales:
                families.append([Case(c.condition, _scaled(c.spans, sizes)) for c in mode.stable_steps])
            else:
                families += [[_put(case, {SIZE: size}) for case in mode.stable_steps] for size in sizes]
        assumed = sympy.And(*(cells.is_positive(d.size) for d in self.across if d.size.free_symbols))
        start = Case(assumed, ((sympy.S.Zero, sympy.oo),))
        return reduce(_intersect_cases, families, [start])

    def stable_values(self, symbol: sympy.Symbol, positive: Sequence[sympy.Expr]) -> sympy.Set:
        """The values of a parameter or hyperparameter at which all is stable, in terms of `dt`."""
        sizes = [d.size for d in self.across]
        mode = self.across[0].mode
        if (
            any(d.mode.linear.jacobian.has(symbol) for d in self.across)
            or not mode.scales
            or len({d.sign for d in self.across}) > 1
        ):
            return sympy.Intersection(*(_values_for(d, symbol) for d in dict.fromkeys(self.across)))
        if not mode.stable_steps:
            return sympy.EmptySet
        if len(mode.stable_steps) > 1 or mode.stable_steps[0].spans[0][0] != 0:
            raise Undecided("the method's bound is not one formula")
        limit, ceiling = mode.stable_steps[0].spans[0][1], sympy.Dummy("s", positive=True)
        groups = [[size for size in sizes if size.free_symbols]]
        groups += [[ceiling - size for size in groups[0]]] * (limit != sympy.oo)
        plain = all(size.is_rational_function() for size in groups[0])
        conditions = [
            *positive,
            *(c for group in groups for c in (group if plain else spectra.symmetric_functions(group))),
        ]
        try:
            cases = cells.solve(conditions, cells.all_positive(conditions), symbol)
        except Undecided:
            cases = [Case(sympy.And(*(c > 0 for c in conditions)), ((-sympy.oo, sympy.oo),))]
        fixed = sympy.And(*(dt * size < limit for size in sizes if not size.free_symbols))
        return cells.as_values(symbol, [_put(Case(c.condition & fixed, c.spans), {ceiling: limit / dt}) for c in cases])


def _values_for(direction: Direction, symbol: sympy.Symbol) -> sympy.Set:
    if direction.size.has(symbol):
        return cells.as_values(symbol, direction.mode.solve_for(symbol, {SIZE: direction.size}))
    if direction.mode.scales:
        cases = direction.mode.solve_for(symbol, {SIZE: sympy.S.One})
        return cells.as_values(symbol, [_put(case, {dt: dt * direction.size}) for case in cases])
    return cells.as_values(
        symbol, [_put(case, {SIZE: direction.size}) for case in direction.mode.solve_for(symbol, {})]
    )


def _put(case: Case, values: Mapping[sympy.Symbol, sympy.Expr]) -> Case:
    spans = tuple((low.xreplace(values), high.xreplace(values)) for low, high in case.spans)
    return Case(case.condition.xreplace(values), spans)


def _extreme(pick: Any, values: Sequence[sympy.Expr]) -> sympy.Expr:
    """`sympy.Max` or `sympy.Min`, without their slow comparisons of algebraic numbers."""
    numbers = sorted((x for x in values if not x.free_symbols), key=lambda x: x.evalf(30), reverse=pick is sympy.Max)
    kept = [*numbers[:1], *(x for x in values if x.free_symbols)]
    return kept[0] if len(kept) == 1 else pick(*kept)


def _scaled(spans: Sequence[Span], sizes: Sequence[sympy.Expr]) -> tuple[Span, ...]:
    """The Δt for which every Δt·size lies in the spans."""

    def divided(end: sympy.Expr, size: sympy.Expr) -> sympy.Expr:
        if end in (0, sympy.oo):
            return end
        if size.is_Float:
            return (end / size).evalf(15) if end.is_number else end / size
        return (
            end * sympy.expand(sympy.radsimp(1 / size))
            if size.is_number and not size.has(sympy.CRootOf, sympy.Function)
            else end / size
        )

    if len(spans) == 1:
        [(low, high)] = spans
        return _nonempty(
            [(low and divided(low, _extreme(sympy.Min, sizes)), divided(high, _extreme(sympy.Max, sizes)))]
        )
    return reduce(
        _intersect, (tuple((divided(low, size), divided(high, size)) for low, high in spans) for size in sizes)
    )


def _nonempty(spans: Iterable[Span]) -> tuple[Span, ...]:
    return tuple((low, high) for low, high in spans if (high - low).free_symbols or low.evalf(30) < high.evalf(30))


def _intersect(left: Sequence[Span], right: Sequence[Span]) -> tuple[Span, ...]:
    def inner(pick: Any, a: sympy.Expr, b: sympy.Expr, outermost: sympy.Expr) -> sympy.Expr:
        return b if a == outermost else a if b == outermost else _extreme(pick, [a, b])

    pairs = itertools.product(left, right)
    return _nonempty(
        (inner(sympy.Max, a[0], b[0], sympy.S.Zero), inner(sympy.Min, a[1], b[1], sympy.oo)) for a, b in pairs
    )


def _intersect_cases(left: Sequence[Case], right: Sequence[Case]) -> list[Case]:
    pairs = ((a.condition & b.condition, a, b) for a, b in itertools.product(left, right))
    both = (Case(condition, _intersect(a.spans, b.spans)) for condition, a, b in pairs if condition is not sympy.false)
    return [case for case in both if case.spans]
