"""The linear operator that decides stability, for each order of samples."""

import itertools
import math
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any

import numpy as np
import sympy

from dynamics.algebra.budget import Undecided
from dynamics.bounds.minibatch.steps import BatchStep, Rows, expanded, solve

MAX_LISTED_BATCHES = 2_000
MAX_SHUFFLED_ROWS = 10
MAX_MOMENT_SIZE = 40  # weights and state; the second moment's operator has the square of this many rows


@dataclass(frozen=True)
class Operator:
    rows: Rows
    step: BatchStep
    size: int  # of a batch

    @property
    def count(self) -> int:
        return len(self.rows.hessians)

    @property
    def weights(self) -> int:
        return int(self.rows.basis.shape[1])

    def maps(self, batches: Any, dt: Any) -> Any:
        hessians, gradients = zip(*map(self.rows.mean, batches), strict=True)
        return self.step(np.array(hessians), np.array(gradients), dt)

    def ratio(self, top: int, bottom: int) -> Any:
        return sympy.Rational(top, bottom) if self.rows.is_exact else top / bottom

    def matrix(self, dt: Any) -> Any:
        raise NotImplementedError


def _fixed_point(affine: Any) -> Any:
    """Of a map in homogeneous form; it ends in 1."""
    inner = affine[:-1, :-1]
    return np.append(solve(np.eye(len(inner), dtype=int) - inner, affine[:-1, -1]), 1)


class Epoch(Operator):
    """The product of one epoch's steps: its eigenvalues are the Floquet multipliers."""

    def _steps(self, dt: Any) -> Any:
        return self.maps(
            [range(first, min(first + self.size, self.count)) for first in range(0, self.count, self.size)], dt
        )

    def _whole(self, steps: Any) -> Any:
        return reduce(lambda done, step: expanded(step @ done), steps)

    def matrix(self, dt: Any) -> Any:
        return self._whole(self._steps(dt))[:-1, :-1]

    def orbit(self, dt: Any) -> Any:
        """The offsets from the point, just before each step."""
        steps = self._steps(dt)
        states = itertools.accumulate(
            steps[:-1], lambda x, step: expanded(step @ x), initial=_fixed_point(self._whole(steps))
        )
        return np.array(list(states))[:, : self.weights] @ self.rows.basis.T


def _mean_square(shares: Any, maps: Any) -> Any:
    """Σ share·(A ⊗ A)."""
    size = maps.shape[-1]
    if size > MAX_MOMENT_SIZE:
        raise Undecided(f"the second moment is computed for up to {MAX_MOMENT_SIZE} weights and states")
    flat = maps.reshape(len(maps), -1)
    products = (flat.T * shares) @ flat
    return expanded(products.reshape((size,) * 4).transpose(0, 2, 1, 3).reshape(size**2, size**2))


class SecondMoment(Operator):
    """E[A ⊗ A] over a random batch: it takes the error's second moment from one step to the next."""

    def _mixture(self, dt: Any) -> tuple[Any, Any]:
        """Shares and maps that have the same first two moments as a random batch's map."""
        rows = range(self.count)
        if self.step.is_affine:  # a mean of distinct rows has this part of one row's variance
            part = self.ratio(self.count - self.size, self.size * max(self.count - 1, 1))
            return np.array([1 - part, *[part / self.count] * self.count]), self.maps(
                [rows, *([row] for row in rows)], dt
            )
        total = math.comb(self.count, self.size)
        if self.size > 1 and total > MAX_LISTED_BATCHES:
            raise Undecided(
                f"its step is not linear in the batch, and there are more than {MAX_LISTED_BATCHES:,} batches"
            )
        return np.array([self.ratio(1, total)] * total), self.maps(itertools.combinations(rows, self.size), dt)

    def matrix(self, dt: Any) -> Any:
        shares, maps = self._mixture(dt)
        return _mean_square(shares, maps[:, :-1, :-1])

    def stationary(self, dt: Any) -> tuple[Any, Any]:
        """The weights' mean offset from the point, and their covariance."""
        shares, maps = self._mixture(dt)
        mean = _fixed_point(expanded((maps.T * shares).T.sum(axis=0)))
        kicks = expanded(maps @ mean - mean)[:, :-1]
        size, basis = kicks.shape[1], self.rows.basis
        settled = solve(
            np.eye(size**2, dtype=int) - _mean_square(shares, maps[:, :-1, :-1]),
            expanded((kicks.T * shares) @ kicks).ravel(),
        )
        return basis @ mean[: self.weights], basis @ settled.reshape(size, size)[
            : self.weights, : self.weights
        ] @ basis.T


class ShuffledMoment(Operator):
    """E[M ⊗ M] for an epoch's product M over all orders, by recursion on the rows still to come."""

    def matrix(self, dt: Any) -> Any:
        if self.count > MAX_SHUFFLED_ROWS or (self.weights * self.step.jacobian.rows) ** 6 * 2**self.count > 1e9:
            raise Undecided("there are too many orders of these rows to average over")

        exact = self.rows.is_exact

        @cache
        def square(batch: tuple[int, ...]) -> Any:
            moment = _mean_square(np.array([1]), self.maps([batch], dt)[:, :-1, :-1])
            return sympy.Matrix(moment).to_DM() if exact else moment  # far quicker to multiply than formulas

        @cache
        def summed(left: tuple[int, ...]) -> tuple[Any, int]:
            """The sum over the orders of the rows left, and their number."""
            if len(left) <= self.size:
                return square(left), 1
            terms = []
            for batch in itertools.combinations(left, self.size):
                later, orders = summed(tuple(row for row in left if row not in batch))
                terms.append(later * square(batch) if exact else later @ square(batch))
            return sum(terms[1:], terms[0]), orders * len(terms)

        total, orders = summed(tuple(range(self.count)))
        return total.to_Matrix() / orders if exact else total / orders
