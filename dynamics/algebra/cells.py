"""Where a property holds along one variable, as formulas in the others.

The property may change only where one of some polynomials is zero. Their zeros cut the space into cells
(a cylindrical decomposition), and one rational point decides each open cell.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import sympy

from dynamics.algebra.budget import Undecided
from dynamics.algebra.roots import Root, as_flint, real_roots
from symbolic.formulas.names import real_twins

Point = dict[sympy.Symbol, sympy.Rational]
Span = tuple[sympy.Expr, sympy.Expr]  # an open interval


class Case(NamedTuple):
    condition: sympy.Basic
    spans: tuple[Span, ...]


class _Wall(NamedTuple):
    polynomial: sympy.Expr
    root: Root


def factors(expressions: Iterable[sympy.Expr]) -> set[sympy.Expr]:
    """The irreducible polynomials at which rational functions can change sign."""
    found = set()
    for expression in expressions:
        for part in sympy.fraction(sympy.together(expression)):
            symbols = sorted(part.free_symbols, key=str)
            polynomial = part.as_poly(*symbols) if symbols else None
            if symbols and (polynomial is None or not (polynomial.domain.is_ZZ or polynomial.domain.is_QQ)):
                raise Undecided(f"{expression} is not a ratio of polynomials with rational coefficients")
            found |= {factor.as_expr() for factor, _ in polynomial.factor_list()[1]} if polynomial else set()
    return found


def _levels(boundaries: Iterable[sympy.Expr], variables: Sequence[sympy.Symbol]) -> list[list[sympy.Expr]]:
    """For each variable, the polynomials in it and those before it that bound its cells."""
    pending, levels = (factors([*boundaries, *(x for x in variables if x.is_nonnegative or x.is_nonpositive)]), [])
    for x in reversed(variables):
        own = list(sympy.ordered(p for p in pending if p.has(x)))
        shadows = [sympy.LC(p, x) for p in own] + [sympy.discriminant(p, x) for p in own if p.free_symbols != {x}]
        shadows += [sympy.resultant(p, q, x) for p, q in itertools.combinations(own, 2) if (p * q).free_symbols != {x}]
        pending = (pending - set(own)) | factors(shadows)
        levels.append(own)
    return levels[::-1]


def _simplest_between(low: sympy.Expr, high: sympy.Expr) -> sympy.Rational:
    if low < 0 < high:
        return sympy.S.Zero
    if high <= 0:
        return -_simplest_between(-high, -low)
    denominator = 1
    while (candidate := sympy.Rational(int(low * denominator) + 1, denominator)) >= high:
        denominator *= 2
    return candidate


def _cells(
    polynomials: Sequence[sympy.Expr], x: sympy.Symbol, point: Point
) -> Iterator[tuple[_Wall | None, _Wall | None, sympy.Rational]]:
    """The open intervals of x over a point: left wall, right wall and a sample."""
    walls: dict[tuple[str, int], _Wall] = {}
    for polynomial in polynomials:
        there = sympy.expand(polynomial.xreplace(point))
        for root in real_roots(as_flint(there, x)) if there != 0 else ():
            walls.setdefault((str(root.polynomial), root.index), _Wall(polynomial, root))
    ordered = sorted(walls.values(), key=lambda wall: wall.root.ball.mid())

    def place(wall: _Wall) -> sympy.Expr:
        return wall.root.exact if wall.root.polynomial.degree() == 1 else sympy.Rational(wall.root.decimal)

    for left, right in itertools.pairwise([None, *ordered, None]):
        sample = _simplest_between(place(left) if left else -sympy.oo, place(right) if right else sympy.oo)
        if not ((x.is_nonnegative and sample < 0) or (x.is_nonpositive and sample > 0)):
            yield left, right, sample


def _formula(wall: _Wall, x: sympy.Symbol, point: Point) -> sympy.Expr:
    if wall.polynomial.free_symbols == {x}:
        return wall.root.exact if wall.root.polynomial.degree() <= 12 else wall.root.handy
    for root in _closed_forms(wall.polynomial, x):
        if abs((root.xreplace(point) - wall.root.decimal).evalf(40)) <= 1e-30 * abs(wall.root.decimal):
            return tidy_ratio(root) if root.is_rational_function() else root
    raise Undecided(f"the roots in {x} of {wall.polynomial} have no short closed form")


def _closed_forms(polynomial: sympy.Expr, x: sympy.Symbol) -> Iterator[sympy.Expr]:
    yield from sympy.roots(polynomial, x, cubics=False, quartics=False)
    # Or the other symbols only scale x, as in a polynomial in Δt·λ.
    first, second, *_ = sympy.Poly(polynomial, x).all_coeffs()
    scale = sympy.cancel(second / first).as_content_primitive()[1]
    for unscaled in factors([polynomial.subs(x, x * scale)]) if second else ():
        if unscaled.free_symbols == {x}:
            yield from (root.exact * scale for root in real_roots(as_flint(unscaled, x)))


def tidy_ratio(ratio: sympy.Expr) -> sympy.Expr:
    """Factored, and as 2/(1 - b) where SymPy would write -2/(b - 1)."""
    parts = list(sympy.Mul.make_args(sympy.factor(ratio)))
    for index, part in enumerate(parts):
        base, power = part.as_base_exp()
        if parts[0].is_Number and parts[0] < 0 and base.is_Add and base.as_coeff_Add()[0] < 0 and power % 2:
            parts[0], parts[index] = -parts[0], (-base) ** power
    return sympy.Mul(*parts)


def samples(boundaries: Iterable[sympy.Expr], variables: Sequence[sympy.Symbol]) -> list[Point]:
    """One point of each open cell."""
    points: list[Point] = [{}]
    for x, level in zip(variables, _levels(boundaries, variables), strict=True):
        points = [point | {x: sample} for point in points for *_, sample in _cells(level, x, point)]
    return points


def solve(
    boundaries: Sequence[sympy.Expr], holds: Callable[[Point], bool], variable: sympy.Symbol, join: bool = False
) -> list[Case]:
    """The intervals of `variable` on which the property holds, for each region of the other symbols.

    The property is taken to fail on the boundaries; `join` bridges a single such point.
    """
    others = {symbol for boundary in boundaries for symbol in boundary.free_symbols} - {variable}
    variables = [*sorted(others, key=str), variable]
    levels = _levels(boundaries, variables)

    def ends(left: _Wall | None, right: _Wall | None, x: sympy.Symbol, point: Point) -> Span:
        return _formula(left, x, point) if left else -sympy.oo, _formula(right, x, point) if right else sympy.oo

    def holds_above(point: Point) -> bool:
        if len(point) == len(variables):
            return holds(point)
        x = variables[len(point)]
        return any(holds_above(point | {x: sample}) for *_, sample in _cells(levels[len(point)], x, point))

    def cases(point: Point) -> list[Case]:
        x = variables[len(point)]
        strips: list[_Strip] = []
        for left, right, sample in _cells(levels[len(point)], x, point):
            there = point | {x: sample}
            inner = ([Case(sympy.true, ())] if holds(there) else []) if x == variable else cases(there)
            if not inner:
                continue
            closes = bool(strips) and strips[-1].right is left and left is not None
            if closes and left is not None:
                on_wall = (
                    left.root.polynomial.degree() > 1 or x == variable or holds_above(point | {x: left.root.exact})
                )
                closes = on_wall and (join or x != variable)
            if closes and strips[-1].inner == inner:
                strips[-1] = strips[-1]._replace(right=right)
                continue
            if closes:
                strips[-1] = strips[-1]._replace(closed=True)
            strips.append(_Strip(left, right, False, inner))
        spans = [ends(strip.left, strip.right, x, point) for strip in strips]
        if x == variable:
            return [Case(sympy.true, tuple(spans))] if spans else []
        return [
            Case(_between(x, *span, strip.closed) & case.condition, case.spans)
            for strip, span in zip(strips, spans, strict=True)
            for case in strip.inner
        ]

    merged: dict[tuple[Span, ...], sympy.Basic] = {}
    for condition, spans in cases({}):
        merged[spans] = merged.get(spans, sympy.false) | condition
        if isinstance(condition, sympy.Gt) and merged[spans] == condition | sympy.Lt(*condition.args):
            merged[spans] = sympy.Ne(*condition.args)
    return [Case(condition, spans) for spans, condition in merged.items()]


class _Strip(NamedTuple):
    """Adjacent cells with one answer. `closed` includes the right wall."""

    left: _Wall | None
    right: _Wall | None
    closed: bool
    inner: list[Case]


def _between(x: sympy.Symbol, low: sympy.Expr, high: sympy.Expr, closed: bool) -> sympy.Basic:
    above = sympy.true if low == -sympy.oo else x > low
    return above & (sympy.true if high == sympy.oo else x <= high if closed else x < high)


def all_positive(conditions: Sequence[sympy.Expr]) -> Callable[[Point], bool]:
    return lambda point: all(condition.xreplace(point).is_positive for condition in conditions)


def is_positive(expression: sympy.Expr) -> sympy.Basic:
    """`expression > 0` as a person would write it: 3·x²·y > 0 is x ≠ 0 and y > 0."""
    twins, rest, conditions = real_twins(expression.free_symbols), sympy.S.One, []
    for factor in sympy.Mul.make_args(sympy.factor(expression)):
        real = factor.xreplace(twins)
        if real.is_nonnegative and not real.is_positive:
            conditions.append(sympy.Ne(factor.base if factor.is_Pow else factor, 0))
        elif not real.is_positive:
            rest *= -1 if real.is_negative else factor
    rest = min(rest, sympy.expand(rest), key=sympy.count_ops)
    return sympy.And(*conditions, (rest > 0).canonical if rest.free_symbols else rest > 0)


def as_set(spans: Iterable[Span]) -> sympy.Set:
    return sympy.Union(*(sympy.Interval.open(low, high) for low, high in spans))


def as_values(symbol: sympy.Symbol, cases: Iterable[Case]) -> sympy.Set:
    """The set of a symbol's values, which may depend on other symbols."""
    return sympy.Union(*(sympy.ConditionSet(symbol, condition, as_set(spans)) for condition, spans in cases))
