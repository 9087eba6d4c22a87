"""The exact series of a polynomial loss along a flat direction, with the other weights settled."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import sympy
from sympy.polys.matrices import DomainMatrix
from sympy.polys.ring_series import rs_mul, rs_pow

from dynamics.algebra.budget import Undecided, within
from dynamics.equilibria.local.kinds import kind_by_signs
from dynamics.equilibria.points import Kind
from symbolic import Loss
from symbolic.formulas.functions import plain

_ORDER = 12  # the series is followed this far, or to the loss's degree
_SECONDS = 1.0
_MAX_WORK = 400  # rows times weights squared


class Term(NamedTuple):
    order: int
    coefficient: sympy.Expr

    def moves(self, place: Any = None) -> tuple[bool, bool]:
        """Whether it rises somewhere, and whether it falls, at these values of its symbols."""
        odd, positive = bool(self.order % 2), bool(self.coefficient.xreplace(place or {}).evalf(30) > 0)
        return odd or positive, odd or not positive


def leading_term(loss: Loss, point: Sequence[sympy.Expr]) -> Term | None:
    """The first term that is not zero, if one is found. Of several flat directions it follows one mixture."""
    if loss.objective.rows * loss.size**2 > _MAX_WORK or sympy.Tuple(*point).has(sympy.Float):
        return None
    if not all(plain(f).is_polynomial(*(f.free_symbols - set(loss.parameters))) for f in loss.objective.formulas):
        return None
    try:
        return within(_SECONDS, lambda: _leading_term(loss, point))
    except (Undecided, sympy.polys.polyerrors.BasePolynomialError):
        return None


def _leading_term(loss: Loss, point: Sequence[sympy.Expr]) -> Term | None:
    steps = sympy.symbols(f"d:{loss.size}", cls=sympy.Dummy)
    moved = plain(loss.expr).xreplace({x: at + step for x, at, step in zip(loss.weights, point, steps, strict=True)})
    ring, total = sympy.sring(moved, *steps, field=True, extension=True)
    field = ring.domain
    if field.is_EX or not field.is_Exact:  # zero cannot be told there
        return None
    total -= total.coeff(1)
    slopes = [total.diff(x) for x in ring.gens]
    hessian = DomainMatrix([[slope.coeff(x) for x in ring.gens] for slope in slopes], (loss.size,) * 2, field)
    across = list(hessian.rref()[1])  # a symmetric matrix is regular on its independent rows
    inverse = hessian.extract(across, across).inv().to_list() if across else []
    line, t = sympy.ring("t", field)
    path = [line.zero if i in across else (i * i + 1) * t for i in range(loss.size)]
    limit = max([_ORDER, *map(sum, total)])
    for known in range(1, limit // 2 + 1):  # a path right to order k gives the loss to order 2k + 1
        residuals = [_along(slopes[i], path, known) for i in across]
        for i, row in zip(across, inverse, strict=True):
            path[i] -= sum((r.mul_ground(c) for c, r in zip(row, residuals, strict=True)), line.zero)
        if series := _along(total, path, 2 * known + 1):
            lowest = min(series)
            return Term(lowest[0], sympy.factor(field.to_sympy(series[lowest])))
    return None


def _along(polynomial: Any, path: Sequence[Any], order: int) -> Any:
    """The polynomial on a path from the origin, up to this order."""
    line = path[0].ring
    total = line.zero
    for powers, coefficient in polynomial.items():
        if sum(powers) <= order:
            term = line.ground_new(coefficient)
            for part, power in zip(path, powers, strict=True):
                if power:
                    term = rs_mul(term, rs_pow(part, power, line.gens[0], order + 1), line.gens[0], order + 1)
            total += term
    return total


def kind_with(signs: Sequence[float], term: Term | None, place: Any = None) -> Kind:
    rises, falls = term.moves(place) if term else (False, False)
    return kind_by_signs(rises or max(signs) > 0, falls or min(signs) < 0)
