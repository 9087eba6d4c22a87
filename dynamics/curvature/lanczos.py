"""The largest eigenvalues of a symmetric operator, by block Lanczos with thick restarts.

The basis grows by the residuals of the wanted Ritz pairs, which spans the Krylov space. A block as wide as the
number wanted finds every copy of a repeated eigenvalue among them.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from symbolic.formulas.numbers import Floats

Product = Callable[[Floats], Floats]

MAX_PRODUCTS = 1_000  # for each eigenvalue
CHEAP = 1_000  # weights, up to which no shortcut is worth taking
_ROUGH_PRODUCTS = 200
_SMALL = 16  # up to here the whole space is taken at once
_SPARE = 24  # room in the basis beyond what a restart keeps


class Ritz(NamedTuple):
    values: Floats  # descending
    vectors: Floats  # one a row
    residuals: Floats  # a true eigenvalue lies within each of its value
    converged: bool
    products: int
    runner_up: Floats  # a mixture of the next Ritz vectors


def largest(
    product: Product, size: int, count: int, tol: float, start: Floats | None = None, limit: int = MAX_PRODUCTS
) -> Ritz:
    """Stops once each residual is below `tol` times its eigenvalue."""
    random, kept = np.random.default_rng(0), 2 * count + 6
    room = min(size, kept + max(_SPARE, 3 * count))
    basis, images, small = np.empty((room, size)), np.empty((room, size)), np.zeros((room, room))
    new = np.eye(size) if size <= _SMALL else random.normal(size=(count, size)) if start is None else start[None]
    used = products = 0
    while True:
        before = used
        for vector in new[: room - used]:
            unit = _orthonormal(vector, basis[:used])
            if unit is not None:
                basis[used], images[used] = unit, product(unit)
                if not np.isfinite(images[used]).all():
                    raise ValueError("The curvature is infinite or undefined at these weights; take other ones.")
                small[used, : used + 1] = small[: used + 1, used] = basis[: used + 1] @ images[used]
                used, products = used + 1, products + 1
        values, mixes = np.linalg.eigh(small[:used, :used])
        values, mixes = values[::-1], mixes.T[::-1]
        vectors = mixes[:count] @ basis[:used]
        misses = mixes[:count] @ images[:used] - values[:count, None] * vectors
        residuals = np.linalg.norm(misses, axis=1)
        open_ = residuals > tol * np.maximum(abs(values[:count]), 1e-3 * abs(values).max())
        if not open_.any() or used in (size, before) or products >= limit * count:
            runner_up = mixes[count : count + 3].sum(axis=0) @ basis[:used]
            return Ritz(values[:count], vectors, residuals, not open_.any() or used == size, products, runner_up)
        new = misses[open_]
        if used + len(new) > room and room < size:
            basis[:kept], images[:kept] = mixes[:kept] @ basis[:used], mixes[:kept] @ images[:used]
            small[:kept, :kept], used = np.diag(values[:kept]), kept


def sharpest(product: Product, size: int, tol: float) -> Ritz:
    """The top pair of a Hessian. Single precision, where a probe shows it sound, only finds the start."""
    if size <= CHEAP:
        return largest(product, size, 1, tol)

    def rough(v: Floats) -> Floats:
        return product(v.astype(np.float32))

    with np.errstate(all="ignore"):
        probe = np.random.default_rng(1).normal(size=size)
        true, rounded = product(probe), rough(probe)
        noise = float(np.linalg.norm(rounded - true) / np.linalg.norm(true))
        if rounded.dtype != np.float32 or not noise < 1e-5:
            return largest(product, size, 1, tol)
        near = largest(rough, size, 1, max(0.9 * tol, noise), limit=_ROUGH_PRODUCTS)
    found = largest(product, size, 1, tol, near.vectors[0])
    return found._replace(products=2 + near.products + found.products)


def start_after(earlier: Sequence[Ritz], tol: float) -> Floats:
    """A guess at the top vector of the next operator in a slowly changing series."""
    before, last = earlier[-2:][0].vectors[0], earlier[-1].vectors[0]
    overlap = before @ last
    guess = 2 * last - np.sign(overlap) * before if abs(overlap) > 0.95 else last
    # The runners-up and a little noise let another eigenvalue that is rising to the top be seen.
    noise = np.random.default_rng(0).normal(size=len(last)) / math.sqrt(len(last))
    return guess + 3 * tol * (earlier[-1].runner_up + noise)  # type: ignore[no-any-return]


def _orthonormal(vector: Floats, basis: Floats) -> Floats | None:
    """None if the basis already spans it."""
    length = np.linalg.norm(vector)
    vector = vector - (basis @ vector) @ basis
    if np.linalg.norm(vector) < 0.9 * length:  # after cancellation, once is not enough in floating point
        vector = vector - (basis @ vector) @ basis
    left = np.linalg.norm(vector)
    return vector / left if left > 1e-10 * length else None


def quadrature(product: Product, start: Floats, steps: int) -> tuple[Floats, Floats]:
    """Nodes and weights of the spectrum as this vector sees it (Gauss quadrature from the Lanczos recurrence)."""
    vector, previous, coupling = start / np.linalg.norm(start), 0 * start, 0.0
    diagonal, beside = [], []
    for _ in range(min(steps, len(start))):
        image = product(vector) - coupling * previous
        diagonal.append(vector @ image)
        image -= diagonal[-1] * vector
        beside.append(coupling := float(np.linalg.norm(image)))
        if not coupling > 1e-12 * max(map(abs, diagonal)):
            break
        previous, vector = vector, image / coupling
    nodes, vectors = np.linalg.eigh(np.diag(diagonal) + np.diag(beside[:-1], -1))
    return nodes, vectors[0] ** 2
