"""A fixed point with symbols: where it exists, and what it is there."""

from collections.abc import Sequence

import numpy as np
import sympy

from dynamics.algebra import cells, spectra
from dynamics.algebra.budget import Undecided
from dynamics.equilibria.local.kinds import Shape, is_lowest, kind_by_signs, shape_at
from dynamics.equilibria.local.series import Term, kind_with, leading_term
from dynamics.equilibria.points import FixedPoint, Kind
from dynamics.results import Evidence
from symbolic import Loss
from symbolic.formulas.names import real_twins

_NUDGE = sympy.Rational(1000, 1009)


def conditional_point(loss: Loss, point: Sequence[sympy.Expr], value: sympy.Expr, hessian: sympy.Matrix) -> FixedPoint:
    """With symbols: where the point exists, and its kind if that is the same wherever it does."""
    powers = {power for x in point for power in x.atoms(sympy.Pow) if power.base.free_symbols}
    positive = {power.base for power in powers if power.exp.is_Rational and power.exp.q % 2 == 0}
    positive |= {log.args[0] for x in point for log in x.atoms(sympy.log) if log.free_symbols}
    positive |= {1 - f.args[0] ** 2 for x in point for f in x.atoms(sympy.atanh) if f.free_symbols}
    nonzero = {power.base for power in powers if power.exp.is_negative}
    try:
        spectrum = spectra.eigenvalues(hessian)
    except Undecided:
        spectrum = None
    coefficients = [sympy.cancel((-1) ** k * c) for k, c in enumerate(hessian.charpoly().all_coeffs())][1:]
    while coefficients and coefficients[-1] == 0:
        coefficients.pop()
    flat, kind = loss.size - len(coefficients), Kind.CONDITIONAL
    dimension = None if flat else 0
    try:
        symbols = sorted({x for part in (*point, *loss.parameters) for x in part.free_symbols}, key=str)
        term = leading_term(loss, point) if flat else None
        beyond = [term.coefficient] if term else []
        walls = [*positive, *nonzero, *coefficients, *beyond]
        places = cells.samples(walls, symbols)
        if flat and not term:  # at a round value a term may vanish, which would look like a set
            nudged = ({x: at[x] + _NUDGE / (k + 2) ** 2 for k, x in enumerate(symbols)} for at in places)
            places = [at for at in nudged if all(wall.xreplace(at).is_nonzero for wall in walls)] + places
        places = list(filter(cells.all_positive(list(positive)), places))
        shapes = {_shape_for(loss, point, value, hessian, term, place) for place in places}
        if len(shapes) == 1:
            [(kind, dimension)] = shapes
            nonzero |= cells.factors([*coefficients[-1:], *beyond]) if kind is not Kind.CONDITIONAL else set()
        elif len({shape.dimension for shape in shapes}) == 1:
            dimension = shapes.pop().dimension
    except Undecided:
        twins = real_twins(hessian.free_symbols)
        if not flat and all(c.xreplace(twins).is_positive for c in coefficients):
            kind = kind_by_signs(rises=True, falls=False)
    twins = real_twins({x for part in positive | nonzero for x in part.free_symbols})
    condition = sympy.And(
        *map(cells.is_positive, positive),
        *(
            sympy.Ne(x, 0)
            for x in nonzero
            if not x.xreplace(twins).is_nonzero and not any(sympy.cancel(p / x).is_polynomial() for p in positive)
        ),
    )
    return FixedPoint(tuple(point), value, spectrum, kind, dimension, Evidence.EXACT, condition=condition)


def _shape_for(
    loss: Loss,
    point: Sequence[sympy.Expr],
    value: sympy.Expr,
    hessian: sympy.Matrix,
    term: Term | None,
    place: cells.Point,
) -> Shape:
    """The shape throughout the cell that `place` stands for."""
    signs = [float(x) for x in spectra.eigenvalues(hessian.xreplace(place))]
    flat, kind = signs.count(0), kind_with(signs, term, place)
    if not flat or (term and flat == 1):
        return Shape(kind, 0)
    if term and kind is Kind.SADDLE:
        return Shape(kind, None)
    there = loss.subs({x: place[x] for x in loss.parameters})
    w = np.array([x.xreplace(place) for x in point], dtype=float)
    probed = shape_at(there, w, value.xreplace(place), signs, exact=True)
    if probed.dimension and not term:
        return probed
    # What a probe sees beyond the Hessian may change inside the cell.
    if kind is Kind.SADDLE or is_lowest(loss, value):
        return Shape(kind if kind is Kind.SADDLE else Kind.MINIMUM, None)
    return Shape(Kind.CONDITIONAL, None)
