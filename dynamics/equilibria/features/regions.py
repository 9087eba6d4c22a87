"""Piecewise-linear networks. Within one linear region the outputs are polynomials, so fixed sets are exact."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import sympy

from dynamics.algebra.budget import Undecided
from dynamics.equilibria.local.describe import describe
from dynamics.equilibria.points import FixedPoint, equation
from dynamics.results import Result, paragraph, show
from symbolic import Loss
from symbolic.formulas.numbers import exact
from symbolic.formulas.printing import text
from symbolic.networks.activations import Activation, Softmax
from symbolic.networks.backpropagation import NetworkObjective, outputs
from symbolic.networks.elementwise import X
from symbolic.readings.branches import BranchOps
from symbolic.readings.trees import vector

MAX_TERMS = 400  # rows times weights
MAX_PATTERNS = 20_000


@dataclass(frozen=True, repr=False)
class Region(Result):
    """Wherever each of `inequalities` is positive and each of `equations` is zero, the weights are a fixed point."""

    weights: tuple[Any, ...]  # one such point
    loss: sympy.Expr
    dimension: int
    equations: tuple[sympy.Expr, ...]
    inequalities: tuple[sympy.Expr, ...]

    def __str__(self) -> str:
        lines = [
            f"A set of dimension {self.dimension} with loss {show(self.loss)}, such as {show(self.weights, digits=3)}:"
        ]
        lines += [f"  {text(equation(zero))}" for zero in self.equations]
        bounds = (equation(gap) for gap in self.inequalities)
        return "\n".join([*lines, *(f"  while {text(bound.lhs)} > {text(bound.rhs)}" for bound in bounds)])


@dataclass(frozen=True, repr=False)
class SolutionRegions(Result, Sequence[Region]):
    """Those that differ only in the order of the units, or by an odd activation's sign, are listed once."""

    regions: tuple[Region, ...]
    examined: int

    def __getitem__(self, index: Any) -> Any:
        return self.regions[index]

    def __iter__(self) -> Iterator[Region]:
        return iter(self.regions)

    def __len__(self) -> int:
        return len(self.regions)

    def __str__(self) -> str:
        counts = ", ".join(
            f"{len(list(group))} of dimension {size}" for size, group in itertools.groupby(r.dimension for r in self)
        )
        words = f"Of the {self.examined:,} linear regions, up to symmetry, {len(self)} hold weights that fit every row"
        return paragraph(f"{words}: {counts}. The first:") + f"\n{self[0]}" if self.regions else paragraph(words + ".")


class _Piece(NamedTuple):
    low: Any
    high: Any
    slope: sympy.Rational
    offset: sympy.Rational


def _pieces(activation: Activation) -> list[_Piece]:
    """The activation's straight pieces from left to right; none if it has curved ones."""
    pieces, x = list[_Piece](), sympy.Integer(-(10**9))
    while not isinstance(activation, Softmax) and not activation.parameters and len(pieces) < 8:
        ops = BranchOps({X: x})
        line = sympy.expand(ops.evaluate([activation.formula], {X: X})[0])
        if not all(part.is_polynomial(X) and sympy.degree(part, X) <= 1 for part in (line, *ops.positive)):
            break
        high = min((root for gap in ops.positive for root in sympy.solve(gap, X) if root > x), default=sympy.oo)
        pieces.append(_Piece(pieces[-1].high if pieces else -sympy.oo, high, line.coeff(X), line.coeff(X, 0)))
        if high == sympy.oo:
            return pieces
        x = high + sympy.Rational(1, 10**9)
    return []


def is_piecewise_linear(loss: Loss) -> bool:
    """Whether it is a small network of straight pieces, with a squared cost and no penalty."""
    net = loss.objective
    if not isinstance(net, NetworkObjective) or loss.parameters or net.penalty or net.rows * net.size > MAX_TERMS:
        return False
    return net.cost.pulls_to_target and not net.cost.fused and all(_pieces(layer.activation) for layer in net.layers)


def _network(loss: Loss) -> NetworkObjective:
    if not (is_piecewise_linear(loss) and isinstance(loss.objective, NetworkObjective)):
        raise ValueError(
            "Linear regions are those of a piecewise-linear network with a squared cost, no penalty and at most "
            f"{MAX_TERMS} rows × weights; give such a loss."
        )
    return loss.objective


def linear_region(loss: Loss, at: Any) -> Region:
    """The exact set of fixed points through a fixed point, and the inequalities that bound its linear region."""
    _network(loss)
    point = at if isinstance(at, FixedPoint) else describe(loss, at)
    if point.on_kink:
        raise ValueError("The point lies on a kink, between linear regions; take one inside a region.")
    try:
        return _region(loss, point.weights)
    except Undecided as why:
        raise ValueError(f"This set has no exact form because {why}; use manifold(loss, point).") from None


def with_equations(loss: Loss, point: FixedPoint) -> FixedPoint:
    """A numerical set of a linear network with its exact equations, if they can be found."""
    try:
        region = _region(loss, point.weights)
    except Undecided:
        return point
    return (
        replace(point, equations=region.equations, loss=region.loss) if region.dimension == point.dimension else point
    )


def _region(loss: Loss, weights: Sequence[Any]) -> Region:
    """The set on which the outputs stay as they are here. Its residuals are constant, and must exert no pull."""
    net, at = _network(loss), dict(zip(loss.weights, map(exact, weights), strict=True))
    ops = BranchOps(at)
    polynomials = [
        sympy.expand(y) for y in outputs(net.layers, ops, vector(loss.weights), ops.array(net.data.inputs)).flat
    ]
    targets = ops.array(net.data.targets).ravel()
    misses = [y.xreplace(at) - target for y, target in zip(polynomials, targets, strict=True)]
    misses = [sympy.Rational(Fraction(float(miss)).limit_denominator(10**5)) for miss in misses]
    pull = sympy.expand(sympy.Add(*(miss * y for miss, y in zip(misses, polynomials, strict=True))))
    if pull.free_symbols:
        raise Undecided("its residuals cancel only on part of the set with these outputs")
    gaps = [
        (y - target - miss).as_coefficients_dict() for y, target, miss in zip(polynomials, targets, misses, strict=True)
    ]
    monomials = sorted(
        {m for gap in gaps for m in gap}, key=lambda m: (-sympy.total_degree(m), sympy.default_sort_key(m))
    )
    reduced, pivots = sympy.Matrix([[gap[m] for m in monomials] for gap in gaps]).rref()
    equations = [(reduced * sympy.Matrix(monomials))[row].as_content_primitive()[1] for row in range(len(pivots))]
    if any(zero.is_number for zero in equations):
        raise Undecided("its outputs are not simple fractions")
    jacobian = np.array([[float(zero.diff(w).xreplace(at)) for w in loss.weights] for zero in equations]).reshape(
        -1, loss.size
    )
    value = sympy.Add(*(net.cost(miss) for miss in misses)) / net.rows
    rank = int(np.linalg.matrix_rank(jacobian, tol=1e-9)) if equations else 0
    return Region(tuple(weights), value, loss.size - rank, tuple(equations), _tightest(ops.positive))


def _tightest(gaps: Iterable[sympy.Expr]) -> tuple[sympy.Expr, ...]:
    """Of z > -1 and z > 1, only the second."""
    least: dict[sympy.Expr, sympy.Expr] = {}
    for constant, form in (gap.as_coeff_Add() for gap in gaps):
        least[form] = min(constant, least.get(form, constant))
    return tuple(form + constant for form, constant in least.items())


def solution_regions(loss: Loss) -> SolutionRegions:
    """Every linear region in which a network with one hidden layer and one linear output fits all the rows.

    With the sign of each unit's output weight fixed, that is a linear programme in the products of its weights
    with that one. Each region found is checked exactly; that the others hold none rests on floating point.
    """
    net = _network(loss)
    hidden, last = net.layers[0], net.layers[-1]
    if len(net.layers) != 2 or last.units != 1 or last.activation.slope != 1:
        raise ValueError("Regions are listed for one hidden layer and one linear output; give such a network.")
    pieces = _pieces(hidden.activation)
    rows = np.pad(np.frompyfunc(exact, 1, 1)(net.data.inputs), ((0, 0), (0, int(hidden.bias))), constant_values=1)
    too_many = ValueError(f"There are more than {MAX_PATTERNS:,} regions to examine; use fewer rows or units.")
    if len(pieces) ** len(rows) > MAX_PATTERNS // 10:
        raise too_many
    is_odd = pieces[::-1] == [_Piece(-p.high, -p.low, p.slope, -p.offset) for p in pieces]
    units = [
        _Unit.of(rows, pattern, sign)
        for pattern in itertools.product(pieces, repeat=len(rows))
        for sign in (1, -1)[: 2 - is_odd]
    ]
    units = [
        unit for unit in units if _interior(unit.bounds, np.empty((0, unit.bounds.shape[1])), np.empty(0)) is not None
    ]
    examined = math.comb(len(units) + hidden.units - 1, hidden.units)
    if examined > MAX_PATTERNS:
        raise too_many
    targets = np.frompyfunc(exact, 1, 1)(net.data.targets[:, 0])
    fits = (_fit(chosen, targets, last.bias) for chosen in itertools.combinations_with_replacement(units, hidden.units))
    return SolutionRegions(
        tuple(sorted((_region(loss, w) for w in fits if w), key=lambda region: -region.dimension)), examined
    )


class _Unit(NamedTuple):
    """In the variables (v·weights, v), where v is its output weight: what it adds to each row's output, and
    the forms that are positive in its region."""

    adds: Any
    bounds: Any

    @classmethod
    def of(cls, rows: Any, pattern: Sequence[_Piece], sign: int) -> "_Unit":
        bounds = [[*0 * rows[0], sign]]
        for row, piece in zip(rows, pattern, strict=True):
            bounds += [
                [*side * sign * row, -side * sign * end]
                for side, end in ((1, piece.low), (-1, piece.high))
                if end.is_finite
            ]
        adds = [[*piece.slope * row, piece.offset] for row, piece in zip(rows, pattern, strict=True)]
        return cls(np.array(adds, dtype=object), np.array(bounds, dtype=float))


def _interior(bounds: Any, matrix: Any, targets: Any) -> Any:
    """An x with matrix·x = targets that keeps well clear of the bounds, or None."""
    from scipy.optimize import linprog

    count = bounds.shape[1]
    padded = np.pad(matrix, ((0, 0), (0, 1)))
    found = linprog(
        -np.eye(count + 1)[-1],
        np.column_stack([-bounds, np.ones(len(bounds))]),
        np.zeros(len(bounds)),
        padded,
        targets,
        [*[(None, None)] * count, (None, 1)],
    )
    return found.x[:-1] if found.success and found.x[-1] > 1e-7 else None


def _fit(units: Sequence[_Unit], targets: Any, bias: bool) -> tuple[sympy.Rational, ...] | None:
    from scipy.linalg import block_diag

    matrix = np.hstack([*(unit.adds for unit in units), np.ones((len(targets), int(bias)), dtype=int)])
    rough, wanted = matrix.astype(float), targets.astype(float)
    if abs(rough @ np.linalg.lstsq(rough, wanted)[0] - wanted).max() > 1e-9:
        return None
    x = _interior(np.pad(block_diag(*(unit.bounds for unit in units)), ((0, 0), (0, int(bias)))), rough, wanted)
    if x is None:
        return None
    point = sympy.Matrix([Fraction(value).limit_denominator(10**6) for value in x])
    if not (miss := sympy.Matrix(targets) - sympy.Matrix(matrix) * point).is_zero_matrix:
        point += sympy.Matrix(matrix).pinv() * miss
    blocks = np.reshape(point[: len(point) - bias], (len(units), -1))
    return (*(blocks[:, :-1] / blocks[:, -1:]).flat, *blocks[:, -1], *point[len(point) - bias :])
