"""Whether a plane through the origin parts some rows from the others."""

from fractions import Fraction
from typing import Any

import numpy as np
import sympy

from symbolic.formulas.numbers import exact


def separating_plane(rows: Any, sides: Any) -> tuple[sympy.Rational, ...] | None:
    """A v with side·(row·v) > 0 for every row. Linear programming finds it, and exact arithmetic checks it."""
    from scipy.optimize import linprog

    signed = rows * np.asarray(sides)[:, None]
    matrix = signed.astype(float)
    scales = np.where(abs(matrix).max(axis=0) > 0, abs(matrix).max(axis=0), 1)
    # The least Σ|v|, as v = p - q, gives round numbers for gates.
    found = linprog(np.ones(2 * len(scales)), -np.hstack([matrix, -matrix]) / np.tile(scales, 2), -np.ones(len(rows)))
    if not found.success:
        return None
    plane = [sympy.Rational(Fraction(x).limit_denominator(10**12)) for x in np.subtract(*np.split(found.x, 2)) / scales]
    # Rounding can matter only in a row that is not clear of the plane by far more.
    doubtful = matrix @ np.array(plane, dtype=float) <= 1e-10 * (abs(matrix) @ abs(np.array(plane, dtype=float)))
    holds = all(sum(exact(x) * v for x, v in zip(row, plane, strict=True)) > 0 for row in signed[doubtful])
    return tuple(plane) if holds else None
