"""One step on one batch, near a fixed point of the whole loss, as an affine map.

The method's Jacobian on a curvature λ is a rational function of λ. Put the batch's Hessian in its place.
Arrays hold floats, or SymPy expressions where the answer is to be exact.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import sympy

from dynamics.algebra.budget import Undecided
from dynamics.bounds.linearisation import SIZE
from dynamics.bounds.modes import mode_of
from dynamics.equilibria.local.exact import exact_reading, tidy
from dynamics.equilibria.points import FixedPoint
from dynamics.results import dt
from integrators.contract import Method
from symbolic import Loss
from symbolic.readings.arrays import ArrayOps
from symbolic.readings.duals import directional
from symbolic.readings.ops import Batch, Ops, Value

MAX_VALUES = 20_000_000  # rows times weights squared


class Rows(NamedTuple):
    """Each row's Hessian and gradient, in a basis of the directions that any row acts on."""

    hessians: Any
    gradients: Any
    basis: Any  # its columns are those directions

    @property
    def is_exact(self) -> bool:
        return bool(self.basis.dtype == object)

    def mean(self, chosen: Sequence[int]) -> tuple[Any, Any]:
        share = sympy.Rational(1, len(chosen)) if self.is_exact else 1 / len(chosen)
        return self.hessians[list(chosen)].sum(axis=0) * share, self.gradients[list(chosen)].sum(axis=0) * share


def _row_gradient(loss: Loss, row: int) -> Any:
    def gradient(ops: Ops, w: Value) -> Value:
        return loss.objective.gradient(ops, w, Batch(1, 1, lambda position: position + row))

    return gradient


def float_rows(loss: Loss, point: FixedPoint) -> Rows:
    if loss.objective.rows * loss.size**2 > MAX_VALUES:
        raise Undecided(f"rows × weights² is past the limit of {MAX_VALUES:,}")
    w, ops = np.array(point.weights, dtype=float), ArrayOps()
    each = [_row_gradient(loss, row) for row in range(loss.objective.rows)]
    hessians = np.array(
        [directional(ops, gradient, np.tile(w, (loss.size, 1)), np.eye(loss.size)) for gradient in each]
    )
    gradients = np.array([gradient(ops, w) for gradient in each])
    gradients[abs(gradients) < 1e-13 * abs(hessians).max() * max(1, abs(w).max())] = 0
    _, sizes, directions = np.linalg.svd(np.vstack([*hessians, gradients]), full_matrices=False)
    basis = directions[sizes > 1e-11 * sizes[0]].T
    return Rows(basis.T @ hessians @ basis, gradients @ basis, basis)


def exact_rows(loss: Loss, point: FixedPoint) -> Rows:
    ops, w = exact_reading(loss, point.weights)
    each = [_row_gradient(loss, row) for row in range(loss.objective.rows)]
    hessians = [sympy.Matrix(loss.read_hessian(ops, w, gradient)).applyfunc(tidy) for gradient in each]
    gradients = [sympy.Matrix(list(gradient(ops, w))).applyfunc(tidy) for gradient in each]
    columns = sympy.Matrix.hstack(*hessians, *gradients).columnspace()
    basis = sympy.eye(loss.size) if len(columns) == loss.size else sympy.Matrix.hstack(*columns)
    left = (basis.T * basis).solve(basis.T)
    return Rows(
        np.array([(left * hessian * basis).tolist() for hessian in hessians], dtype=object),
        np.array([list(left * gradient) for gradient in gradients], dtype=object),
        np.array(basis.tolist(), dtype=object),
    )


def solve(matrix: Any, right: Any) -> Any:
    if matrix.dtype != object:
        return np.linalg.solve(matrix, right)
    left, given = sympy.Matrix(matrix).to_DM().unify(sympy.Matrix(right).to_DM())
    return np.array(left.to_field().lu_solve(given.to_field()).to_Matrix().tolist(), dtype=object).reshape(right.shape)


def expanded(array: Any) -> Any:
    """Keeps products of exact matrices from nesting."""
    return np.frompyfunc(sympy.cancel, 1, 1)(array) if array.dtype == object else array


@dataclass(frozen=True)
class BatchStep:
    jacobian: sympy.ImmutableMatrix
    is_linear: bool

    @classmethod
    def of(cls, method: Method, settings: Mapping[str, sympy.Expr]) -> "BatchStep":
        curved, flat = (mode_of(method, sign, settings).linear for sign in (1, 0))
        if curved.jacobian[0, 0].subs(SIZE, 0) != flat.jacobian[0, 0]:
            raise Undecided("its step depends on the rank of each batch's Hessian")
        return cls(curved.jacobian, curved.is_linear)

    @cached_property
    def _fractions(self) -> list[list[list[list[sympy.Expr]]]]:
        """Each entry's numerator and denominator in λ. The last column answers a constant gradient."""
        first = self.jacobian[:, 0]
        whole = self.jacobian.row_join((first - first.subs(SIZE, 0)) / SIZE)
        return [
            [[sympy.Poly(part, SIZE).all_coeffs() for part in sympy.fraction(sympy.cancel(x))] for x in row]
            for row in whole.tolist()
        ]

    @property
    def is_affine(self) -> bool:
        """In the Hessian, as Euler's step is and RK4's is not."""
        return all(len(top) <= 2 and len(bottom) == 1 for row in self._fractions for top, bottom in row)

    def __call__(self, hessians: Any, gradients: Any, step: Any) -> Any:
        """For each batch, the matrix that takes (weights, state, 1) to their values after the step."""
        size, exact = hessians.shape[-1], hessians.dtype == object
        identity = np.eye(size, dtype=int).astype(hessians.dtype)

        def horner(coefficients: list[sympy.Expr]) -> Any:
            total = np.zeros_like(hessians)
            for c in coefficients if exact else ArrayOps().evaluate(coefficients, {dt: np.float64(step)}):
                total = total @ hessians + identity * c
            return total

        def value(top: list[sympy.Expr], bottom: list[sympy.Expr]) -> Any:
            if len(bottom) == 1:
                return horner([c / bottom[0] for c in top])
            return np.array(list(map(solve, horner(bottom), horner(top))))

        blocks = [[value(*entry) for entry in row] for row in self._fractions]
        rows = [np.concatenate([*row[:-1], row[-1] @ gradients[..., None]], axis=-1) for row in blocks]
        last = np.zeros_like(rows[0][:, :1])
        last[..., -1] = 1
        return expanded(np.concatenate([*rows, last], axis=1))
