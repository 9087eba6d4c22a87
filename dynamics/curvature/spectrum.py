"""Sharpness, eigenpairs, the trace and the spectral density. None of them forms the Hessian, and all repeat exactly."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from dynamics.curvature.lanczos import largest, quadrature, sharpest
from dynamics.results import Evidence, Result, show
from symbolic import Loss
from symbolic.formulas.numbers import Floats, floats, whole
from symbolic.loss import Params, weight_array

MAX_EIGENPAIRS = 200


@dataclass(frozen=True, repr=False, eq=False)
class Eigenpairs(Result):
    """The most extreme first. A true eigenvalue lies within each residual of its value."""

    values: Floats
    vectors: Floats  # one a row
    residuals: Floats
    converged: bool
    products: int
    on_kink: bool  # then there is no Hessian, and this is the curvature on one side
    evidence: Evidence = Evidence.NUMERICAL

    @property
    def value(self) -> float:
        """The most extreme eigenvalue."""
        return float(self.values[0])

    @property
    def residual(self) -> float:
        """That of `value`."""
        return float(self.residuals[0])

    def __str__(self) -> str:
        words = f"{show(self.value if len(self.values) == 1 else self.values)}, residual {self.residuals.max():.1g}"
        return words + " (not converged)" * (not self.converged) + " (on a kink: one side only)" * self.on_kink


@dataclass(frozen=True, repr=False)
class Trace(Result):
    """The Hessian's trace."""

    value: float
    error: float  # the standard error; 0 if every diagonal entry was computed

    def __str__(self) -> str:
        return f"{show(self.value)} ± {self.error:.2g}"


@dataclass(frozen=True, repr=False, eq=False)
class SpectralDensity(Result):
    """The share of the eigenvalues near each node is its weight."""

    nodes: Floats
    weights: Floats
    size: int

    def __str__(self) -> str:
        return (
            f"The density of {self.size:,} eigenvalues, from about {show(self.nodes.min())} to {show(self.nodes.max())}"
        )


def one_point(loss: Loss, weights: Any) -> Floats:
    """Without weights, those that a wrapped model came with."""
    if not isinstance(loss, Loss):
        raise ValueError("This takes a loss; for a Training, pass training.loss.")
    weights = getattr(loss.objective, "model_weights", None) if weights is None else weights
    if weights is None or (w := weight_array(weights, loss.size)).ndim != 1:
        raise ValueError("Curvature is measured at one point; give one vector of weights.")
    return w


def eigenpairs(
    loss: Loss, weights: Any = None, k: int = 1, which: str = "top", *, tol: float = 1e-6, params: Params = None
) -> Eigenpairs:
    """The `k` largest (`"top"`) or smallest (`"bottom"`) eigenvalues of the Hessian, by value and not by magnitude."""
    w, k = one_point(loss, weights), whole(k, "k")
    if which not in ("top", "bottom") or k > min(loss.size, MAX_EIGENPAIRS) or not floats(tol, "tol") > 0:
        raise ValueError(
            f"Ask for the 'top' or 'bottom' k eigenvalues, up to {min(loss.size, MAX_EIGENPAIRS)}, with a positive tol."
        )
    product, sign = loss.hessian_operator(w, params), 1 if which == "top" else -1
    if (k, which) == (1, "top"):
        found = sharpest(product, loss.size, tol)
    else:
        found = largest(product if sign > 0 else lambda v: -product(v), loss.size, k, tol)
    return Eigenpairs(
        sign * found.values + 0.0,
        found.vectors,
        found.residuals,
        found.converged,
        found.products,
        loss.is_on_kink(w, params),
    )


def sharpness(loss: Loss, weights: Any = None, *, tol: float = 1e-6, params: Params = None) -> Eigenpairs:
    """The Hessian's largest eigenvalue as `.value`, with its `.residual`."""
    return eigenpairs(loss, weights, tol=tol, params=params)


def hessian_trace(loss: Loss, weights: Any = None, *, probes: int = 100, seed: int = 0, params: Params = None) -> Trace:
    """Hutchinson's estimate from random signs; exact if there are no more weights than probes."""
    product, size = loss.hessian_operator(one_point(loss, weights), params), loss.size
    if size <= whole(probes, "probes", least=2):
        return Trace(float(sum(product(unit) @ unit for unit in np.eye(size))), 0.0)
    random = np.random.default_rng(seed)
    samples = [signs @ product(signs) for signs in (random.choice([-1.0, 1.0], size) for _ in range(int(probes)))]
    return Trace(float(np.mean(samples)), float(np.std(samples, ddof=1) / math.sqrt(probes)))


def spectral_density(
    loss: Loss, weights: Any = None, *, probes: int = 8, steps: int = 60, seed: int = 0, params: Params = None
) -> SpectralDensity:
    """By stochastic Lanczos quadrature."""
    product, random = loss.hessian_operator(one_point(loss, weights), params), np.random.default_rng(seed)
    rules = [
        quadrature(product, random.choice([-1.0, 1.0], loss.size), whole(steps, "steps"))
        for _ in range(whole(probes, "probes"))
    ]
    nodes, shares = (np.concatenate(part) for part in zip(*rules, strict=True))
    return SpectralDensity(np.sort(nodes), shares[np.argsort(nodes)] / len(rules), loss.size)
