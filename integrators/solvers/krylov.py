"""A symmetric system from matrix-vector products alone, by conjugate residuals.

Unlike conjugate gradients, this also works where the matrix is singular or indefinite.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from integrators.contract import Ops, Value


class Krylov(NamedTuple):
    solution: Value
    residual: Value  # its length, relative to b's largest entry
    least_curvature: Value  # the lowest Rayleigh quotient that was met


class _Iterate(NamedTuple):
    solution: Value
    residual: Value
    direction: Value
    image: Value  # of the direction
    energy: Value
    least_curvature: Value


def conjugate_residuals(
    ops: Ops,
    product: Callable[[Value], Value],
    b: Value,
    *,
    tolerance: Value,
    limit: int,
    convex: bool = False,
    reach: Value = math.inf,
) -> Krylov:
    """Stops at a residual of `tolerance` times b's largest entry, or once the solution is past `reach`.

    If `convex`, it also stops short of the first direction of negative curvature.
    """
    size = ops.largest(ops.abs(b))
    unit = b * ops.where(size > 1e-300, 1 / size, 0)  # so that squares do not underflow

    def unfinished(x: _Iterate) -> Value:
        going = ops.dot(x.residual, x.residual) > tolerance * tolerance
        if reach is not math.inf:
            going &= size * ops.largest(ops.abs(x.solution)) <= reach
        return going & (x.least_curvature > 0) if convex else going

    def improve(x: _Iterate) -> _Iterate:
        pushed = product(x.residual)
        energy = ops.dot(x.residual, pushed)
        direction = x.residual + (energy / x.energy) * x.direction
        image = pushed + (energy / x.energy) * x.image
        length = energy / ops.dot(image, image)
        if convex:
            length = ops.where(energy > 0, length, ops.where(x.least_curvature < math.inf, 0, 1))
        least = ops.minimum(energy / ops.dot(x.residual, x.residual), x.least_curvature)
        return _Iterate(x.solution + length * direction, x.residual - length * image, direction, image, energy, least)

    zero = 0 * unit
    end = ops.iterate(unfinished, improve, _Iterate(zero, unit, zero, zero, 1.0, 1.0 * math.inf), limit)
    return Krylov(size * end.solution, ops.sqrt(ops.dot(end.residual, end.residual)), end.least_curvature)
