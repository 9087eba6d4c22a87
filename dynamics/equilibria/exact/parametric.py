"""The fixed points of a polynomial loss whose parameters stay symbols, where they have a closed form."""

from collections.abc import Sequence
from dataclasses import replace

import sympy

from dynamics.algebra import cells
from dynamics.algebra.budget import Undecided
from dynamics.algebra.ideals import Piece, Polynomial, split
from dynamics.algebra.roots import as_flint, real_roots
from dynamics.equilibria.exact.polynomial import curvature_coefficients, eigenvalues_along
from dynamics.equilibria.local.exact import exact_point
from dynamics.equilibria.points import FixedPoint
from symbolic import Loss

Values = dict[sympy.Symbol, sympy.Expr]


def parametric_points(loss: Loss) -> list[FixedPoint]:
    """Complete but for special values of the parameters, at which points merge or new sets appear."""
    ring = sympy.ring(loss.weights, sympy.QQ.frac_field(*loss.parameters), sympy.lex)[0]
    try:
        gradient = [ring(sympy.expand(-rate)) for rate in loss.flow]
    except ValueError:
        raise Undecided("it is not a polynomial with rational coefficients") from None
    found: dict[tuple[sympy.Expr, ...], FixedPoint] = {}
    for piece in split(ring, gradient):
        for point in _set_of(loss, piece, gradient) if piece.free else _points_of(loss, piece):
            found.setdefault(point.weights, point)
    return list(found.values())


def _points_of(loss: Loss, piece: Piece) -> list[FixedPoint]:
    return [exact_point(loss, point) for point in closed_solutions(piece)]


def closed_solutions(piece: Piece) -> list[list[sympy.Expr]]:
    """Those that can be real, by back-substitution through a triangular basis."""
    unknowns = piece.ring.symbols
    if len(piece.basis) != len(unknowns):
        raise Undecided("its equations are not triangular")
    partial: list[Values] = [{}]
    for x, polynomial in zip(reversed(unknowns), sorted(piece.basis, key=lambda p: p.LM), strict=True):
        partial = [
            known | {x: root} for known in partial for root in _closed_forms(polynomial.as_expr().xreplace(known), x)
        ]
    points = [[sympy.simplify(known[x]) for x in unknowns] for known in partial]
    return [point for point in points if _can_be_real(point)]


def _closed_forms(polynomial: sympy.Expr, x: sympy.Symbol) -> list[sympy.Expr]:
    """Each root is real just where its radicands are positive."""
    poly = sympy.Poly(sympy.numer(sympy.together(sympy.expand(polynomial))), x)
    if poly.domain.is_ZZ or poly.domain.is_QQ:
        return [root.exact for root in real_roots(as_flint(poly.as_expr(), x))]
    if poly.degree() == 1:
        return [-poly.nth(0) / poly.nth(1)]
    if all(power % 2 == 0 for (power,) in poly.monoms()):
        squares = _closed_forms(sympy.Add(*(c * x ** (power // 2) for (power,), c in poly.terms())), x)
        return [sign * sympy.sqrt(square) for square in squares for sign in (-1, 1)]
    if poly.degree() == 2:
        a, b, c = poly.all_coeffs()
        return [(-b + sign * sympy.sqrt(sympy.factor(b * b - 4 * a * c))) / (2 * a) for sign in (-1, 1)]
    if poly.length() == 2 and poly.degree() % 2 and poly.nth(0) != 0:
        power = -poly.nth(0) / poly.LC()
        return [sympy.sign(power) * sympy.Abs(power) ** sympy.Rational(1, poly.degree())]
    raise Undecided(f"the roots of {poly.as_expr()} have no short closed form")


def _can_be_real(point: Sequence[sympy.Expr]) -> bool:
    if any(value.has(sympy.I) for value in point):
        return False
    radicands = [p.base for x in point for p in x.atoms(sympy.Pow) if p.exp.is_Rational and p.exp.q % 2 == 0]
    try:
        symbols = sorted({x for radicand in radicands for x in radicand.free_symbols}, key=str)
        return any(map(cells.all_positive(radicands), cells.samples(radicands, symbols)))
    except Undecided:
        return True


def _set_of(loss: Loss, piece: Piece, gradient: Sequence[Polynomial]) -> list[FixedPoint]:
    """A set is shown by its equations, and by the points on it whose free weights are 1."""
    ring = piece.ring
    cut = Piece.of(ring, [*piece.basis, *(ring.gens[i] - 1 for i in piece.free)])
    points = [] if cut.is_empty or cut.free else _points_of(loss, cut)
    curvatures = curvature_coefficients(piece, [[slope.diff(x) for x in ring.gens] for slope in gradient])
    if not points or len(curvatures) != loss.size - len(piece.free):
        raise Undecided("a set of its fixed points is degenerate or may not be real")
    equations = tuple(sympy.numer(sympy.together(p.as_expr())) for p in piece.basis)
    return [
        replace(
            points[-1], dimension=len(piece.free), equations=equations, eigenvalues_along=eigenvalues_along(curvatures)
        )
    ]
