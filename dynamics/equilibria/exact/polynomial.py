"""Every real fixed point of a polynomial loss with rational coefficients."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import sympy
from sympy.polys.matrices import DomainMatrix

from dynamics.algebra import cells, spectra
from dynamics.algebra.budget import Undecided
from dynamics.algebra.ideals import Piece, Polynomial, Solution, real_solutions, split
from dynamics.equilibria.local.exact import with_hessian
from dynamics.equilibria.points import FixedPoint, Kind
from symbolic import Loss
from symbolic.formulas.functions import plain
from symbolic.formulas.numbers import exact
from symbolic.networks.backpropagation import NetworkObjective


class _Found(NamedTuple):
    point: FixedPoint
    solution: Solution
    piece: Piece | None  # the set that it stands for


def is_polynomial(loss: Loss) -> bool:
    return all(plain(formula).is_polynomial() for formula in loss.objective.formulas)


def polynomial_points(loss: Loss) -> list[FixedPoint]:
    ring = sympy.ring(loss.weights, sympy.QQ, sympy.grevlex)[0]
    try:
        total = _as_polynomial(loss, ring)
    except (ValueError, sympy.CoercionFailed):
        raise Undecided("its coefficients are not rational") from None
    solver = _Solver(loss, total)
    found = sorted(solver.solve([total.diff(x) for x in ring.gens]), key=lambda f: -(f.point.dimension or 0))
    kept: list[_Found] = []
    for candidate in found:
        if not any(_stands_for(other, candidate) for other in kept):
            kept.append(candidate)
    return [f.point for f in kept]


def _as_polynomial(loss: Loss, ring: Any) -> Polynomial:
    """For a network, the loss on one row of symbols, with the data's moments put in. That scales to many rows."""
    net = loss.objective
    if not isinstance(net, NetworkObjective):
        return ring(loss.expr)
    one_row = net.on_symbols()
    wide = sympy.ring([*loss.weights, *one_row.data.table[0]], sympy.QQ)[0]
    columns = np.frompyfunc(lambda entry: sympy.QQ.convert(exact(entry)), 1, 1)(net.data.table).T

    @cache
    def moment(powers: tuple[int, ...]) -> Any:
        factors = (column**power for column, power in zip(columns, powers, strict=True) if power)
        return np.sum(math.prod(factors)) / net.rows if any(powers) else 1

    terms = wide(Loss(one_row).expr).terms()
    return sum((ring({powers[: loss.size]: c * moment(powers[loss.size :])}) for powers, c in terms), ring.zero)


def _stands_for(wider: _Found, other: _Found) -> bool:
    a, b = wider.point, other.point
    if wider.piece is None:
        return a.weights == b.weights
    if other.piece is not None and any(map(other.piece.reduce, wider.piece.basis)):
        return False
    signs = [[sympy.sign(value) for value in point.eigenvalues or ()] for point in (a, b)]
    inside = not any(map(other.solution.element, wider.piece.basis))
    return inside and (a.kind, a.loss, signs[0]) == (b.kind, b.loss, signs[1])


class _Solver:
    def __init__(self, loss: Loss, total: Polynomial) -> None:
        self.loss, self.total, self.ring = loss, total, total.ring
        self.hessian = [[total.diff(x).diff(y) for y in self.ring.gens] for x in self.ring.gens]

    def solve(self, equations: Sequence[Polynomial]) -> Iterator[_Found]:
        for piece in split(self.ring, equations):
            if piece.free:
                yield from self._sets(piece)
            else:
                yield from (_Found(replace(self._at(s), dimension=0), s, None) for s in real_solutions(piece))

    def _at(self, solution: Solution) -> FixedPoint:
        hessian = sympy.Matrix([[solution.value(entry) for entry in row] for row in self.hessian])
        rank = solution.rank(self.hessian) if hessian.has(sympy.Float) else None
        weights = [solution.exact(x) for x in self.ring.gens]
        return with_hessian(self.loss, weights, solution.exact(self.total), hessian, rank)

    def _sets(self, piece: Piece) -> Iterator[_Found]:
        """Take out the locus where the set is singular or its curvature degenerates, and solve that apart.

        On each connected part of the rest the kind is constant, so one point of each part settles it.
        """
        equations = _minimal_equations(piece)
        curvatures = curvature_coefficients(piece, self.hessian)
        jacobian = [[p.diff(x) for x in self.ring.gens] for p in equations]
        regular = len(curvatures) == len(equations)
        edge = curvatures[-1] if regular and curvatures else piece.reduce(_random_minor(self.ring, jacobian))
        if not edge:
            raise Undecided("a set of fixed points is singular throughout")
        special = list(self.solve([*piece.equations, edge]))
        yield from special
        solutions = _one_of_each_part(equations, edge, avoid=bool(special))
        if solutions and (special or not _is_linear(equations)):
            solutions = [*(s for s in _round_points(piece) if s.element(edge)), *solutions]
        for solution in solutions:
            point = self._at(solution)
            if regular and point.dimension != len(piece.free):
                raise Undecided("the dimension of a set of fixed points is in doubt")
            if not regular and point.kind is not Kind.SADDLE:
                point = replace(point, kind=point.kind if point.kind is Kind.MINIMUM else Kind.DEGENERATE)
            described = replace(
                point,
                dimension=len(piece.free),
                equations=tuple(p.clear_denoms()[1].as_expr() for p in equations),
                eigenvalues_along=eigenvalues_along(curvatures),
                condition=_part(point, curvatures, regular) if special else sympy.true,
            )
            yield _Found(described, solution, piece)


def _is_linear(equations: Sequence[Polynomial]) -> bool:
    return all(max(map(sum, p)) <= 1 for p in equations)


def _minimal_equations(piece: Piece) -> tuple[Polynomial, ...]:
    """As many equations as the codimension, which proves that no lower-dimensional part hides in the piece."""
    count = piece.ring.ngens - len(piece.free)
    candidates = sorted({*piece.basis, *piece.equations}, key=lambda p: (max(map(sum, p)), len(p), str(p)))
    for chosen in itertools.chain(
        [piece.basis] * (len(piece.basis) == count), itertools.combinations(candidates, count)
    ):
        if Piece.of(piece.ring, chosen).basis == piece.basis:
            return chosen
    raise Undecided("a set of fixed points is not a complete intersection")


def curvature_coefficients(piece: Piece, hessian: Sequence[Sequence[Polynomial]]) -> list[Polynomial]:
    """On the piece: the sum of the Hessian's eigenvalues, that of their products in pairs, and so on."""
    size, domain = len(hessian), piece.ring.to_domain()
    matrix = DomainMatrix([[piece.reduce(entry) for entry in row] for row in hessian], (size, size), domain)
    coefficients = [piece.reduce((-1) ** k * c) for k, c in enumerate(matrix.charpoly())][
        1 : size - len(piece.free) + 1
    ]
    while coefficients and not coefficients[-1]:
        coefficients.pop()
    return coefficients


def eigenvalues_along(curvatures: Sequence[Polynomial]) -> tuple[sympy.Expr, ...]:
    try:
        return spectra.roots_of([sympy.S.One, *((-1) ** k * c.as_expr() for k, c in enumerate(curvatures, 1))])
    except Undecided:
        return ()


def _part(point: FixedPoint, curvatures: Sequence[Polynomial], regular: bool) -> Any:
    """Which part of its set a point stands for."""
    if not regular:
        return sympy.true
    sums = [c.as_expr() for c in curvatures]
    rising, falling = (sympy.And(*(cells.is_positive(sign**k * c) for k, c in enumerate(sums, 1))) for sign in (1, -1))
    if point.kind is Kind.SADDLE:
        return ~rising & ~falling & sympy.And(*(sympy.Ne(factor, 0) for factor in cells.factors(sums[-1:])))
    return rising if point.kind is Kind.MINIMUM else falling


def _random_minor(ring: Any, jacobian: Sequence[Sequence[Polynomial]]) -> Polynomial:
    """Zero wherever the Jacobian loses rank."""
    if not jacobian:
        return ring.one
    mixture = np.random.default_rng(0).integers(1, 9, (len(jacobian), len(jacobian[0]))).tolist()
    rows = [[sum((a * b for a, b in zip(row, mix, strict=True)), ring.zero) for mix in mixture] for row in jacobian]
    return DomainMatrix(rows, (len(rows), len(rows)), ring.to_domain()).det()


def _round_points(piece: Piece) -> list[Solution]:
    """Points with small whole coordinates make the clearest representatives."""
    slices = (
        Piece.of(piece.ring, [*piece.basis, *(piece.ring.gens[i] - level for i in piece.free)]) for level in (1, -1, 0)
    )
    found = [s for cut in slices if not cut.is_empty and not cut.free for s in real_solutions(cut)]
    return [s for s in found if s.root.polynomial.degree() <= 2]


def _one_of_each_part(equations: Sequence[Polynomial], edge: Polynomial, avoid: bool) -> list[Solution]:
    """A real point on each connected part of a smooth set: each has one nearest to any given centre.

    To `avoid` the zeros of `edge`, the set is lifted to t·edge = 1, which keeps it closed.
    """
    count = edge.ring.ngens
    extra = sympy.symbols(f"t:{len(equations) + 2}", cls=sympy.Dummy)
    ring = sympy.ring([*edge.ring.symbols, *extra[: len(equations) + 2 * avoid]], sympy.QQ, sympy.grevlex)[0]
    constraints = [p.set_ring(ring) for p in equations]
    lifted = [ring.gens[count] * edge.set_ring(ring) - 1] if avoid else []
    jacobian = [[p.diff(x) for x in edge.ring.gens] for p in equations]
    if not _is_linear(equations):
        check = sympy.ring([*edge.ring.symbols, extra[0]], sympy.QQ, sympy.grevlex)[0]
        minors = [
            DomainMatrix(
                [[row[i] for i in chosen] for row in jacobian], (len(chosen),) * 2, edge.ring.to_domain()
            ).det()
            for chosen in itertools.combinations(range(count), len(equations))
        ]
        away = check.gens[-1] * edge.set_ring(check) - 1
        if not Piece.of(check, [away, *(p.set_ring(check) for p in (*equations, *minors))]).is_empty:
            raise Undecided("a set of fixed points is not smooth where it should be")
    variables, multipliers = ring.gens[: count + avoid], ring.gens[count + avoid :]
    constraints += lifted
    for centre in ([0] * len(variables), *np.random.default_rng(0).integers(-5, 6, (4, len(variables))).tolist()):
        nearest = [
            x - c - sum((m * p.diff(x) for m, p in zip(multipliers, constraints, strict=True)), ring.zero)
            for x, c in zip(variables, centre, strict=True)
        ]
        piece = Piece.of(ring, [*constraints, *nearest])
        if piece.is_empty or not piece.free:
            return real_solutions(piece)[::-1]
    raise Undecided("a set of fixed points could not be sampled")
