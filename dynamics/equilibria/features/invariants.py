"""Quantities that the flow conserves. Samples of the gradient suggest them, and algebra proves them."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
import sympy

from dynamics.algebra.budget import Undecided, within
from dynamics.results import Evidence, Result, paragraph
from dynamics.training import Training
from symbolic import Loss
from symbolic.formulas.numbers import Floats
from symbolic.formulas.printing import text
from symbolic.loss import Params
from symbolic.networks.backpropagation import NetworkObjective

MAX_WEIGHTS = 45
_MAX_WRITTEN_ROWS = 16


@dataclass(frozen=True, repr=False)
class Invariant(Result):
    """A polynomial in the weights whose derivative along the flow is exactly zero, away from kinks."""

    expr: sympy.Expr
    weights: tuple[sympy.Symbol, ...]
    evidence: Evidence = Evidence.EXACT

    def along(self, run: Any) -> Floats:
        """Its values on a run's path: a method's steps let it drift."""
        values: Floats = Loss(self.expr, self.weights).value(getattr(run, "path", run))
        return values

    def drift(self, training: Training, seconds: float = 10.0) -> sympy.Expr:
        """Its change in one step of an explicit method, as a formula in the weights and `dt`."""

        def derive() -> sympy.Expr:
            stepped = dict(zip(self.weights, training.equations.explicit()[-len(self.weights) :], strict=True))
            return sympy.factor(self.expr.xreplace(stepped) - self.expr)

        try:
            return within(seconds, derive)
        except Undecided as why:
            raise ValueError(f"The drift has no formula because {why}; measure it with .along(run).") from None

    def __str__(self) -> str:
        return text(self.expr)


@dataclass(frozen=True, repr=False)
class Invariants(Result, Sequence[Invariant]):
    """A basis of the conserved polynomials of degree one and two. `unproved` counts candidates left out."""

    found: tuple[Invariant, ...]
    unproved: int

    def __getitem__(self, index: Any) -> Any:
        return self.found[index]

    def __iter__(self) -> Iterator[Invariant]:
        return iter(self.found)

    def __len__(self) -> int:
        return len(self.found)

    def __str__(self) -> str:
        lines = ["The flow keeps each of these constant:", *(f"  {x}" for x in self)] if self.found else []
        more = [f"{self.unproved} more seem to be conserved, but could not be proved."] * bool(self.unproved)
        return "\n".join([*lines, *more]) or paragraph("The flow conserves no polynomial of degree one or two.")


def conserved(loss: Loss, *, params: Params = None, seconds: float = 5.0) -> Invariants:
    """The conserved polynomials of degree up to two. They hold for all values of the parameters left unset."""
    loss = loss.subs(params or {})
    if loss.size > MAX_WEIGHTS:
        raise ValueError(
            f"Conserved quantities are sought for up to {MAX_WEIGHTS} weights, not {loss.size}; use fewer."
        )
    candidates, proved = _candidates(loss), list[Invariant]()
    with suppress(Undecided):
        within(seconds, partial(_prove, loss, candidates, proved))
    return Invariants(tuple(proved), len(candidates) - len(proved))


def _candidates(loss: Loss) -> list[sympy.Expr]:
    """Q is conserved if ∇Q·∇U = 0 everywhere, which is linear in Q's coefficients."""
    size, random = loss.size, np.random.default_rng(0)
    first, second = np.triu_indices(size)
    count = 3 * (size + len(first)) + 50
    w = random.normal(size=(2, count * (1 + 3 * loss.is_partial), size))
    g = np.vstack([loss.gradient(points, {x: random.uniform(0.5, 2) for x in loss.parameters}) for points in w])
    w = w.reshape(-1, size)
    rates = np.hstack([g, w[:, first] * g[:, second] + w[:, second] * g[:, first]])
    rates = rates[np.isfinite(rates).all(axis=1) & rates.any(axis=1)]
    rates /= abs(rates).max(axis=1, keepdims=True)
    linear = _null_space(rates[:, :size])
    # Products of the linear invariants are conserved too, and say nothing new.
    products = [np.outer(a, b) + np.outer(b, a) for a, b in itertools.combinations_with_replacement(linear, 2)]
    known = [np.pad(row, (0, len(first))) for row in linear]
    known += [np.pad((p - np.diag(np.diag(p)) / 2)[first, second], (size, 0)) for p in products]
    pivots = np.eye(rates.shape[1])[[int(np.flatnonzero(row)[0]) for row in _echelon(np.array(known))]]
    monomials = [*loss.weights, *(loss.weights[i] * loss.weights[j] for i, j in zip(first, second, strict=True))]
    return [
        sympy.Add(
            *(
                sympy.Rational(Fraction(c).limit_denominator(10_000)) * m
                for c, m in zip(row, monomials, strict=False)
                if c
            )
        ).as_content_primitive()[1]
        for row in (*linear, *_null_space(np.vstack([rates, pivots])))
    ]


def _null_space(matrix: Floats) -> Floats:
    scales = np.linalg.norm(matrix, axis=0)
    scales[scales < 1e-13] = 1
    square = np.vstack([matrix / scales, np.zeros((matrix.shape[1], matrix.shape[1]))])
    _, sizes, rows = np.linalg.svd(square, full_matrices=False)
    return _echelon(rows[sizes < 1e-11] / scales)


def _echelon(rows: Floats) -> Floats:
    """The reduced row echelon form of independent rows, in which the coefficients come out simple."""
    if not rows.size:
        return rows
    rows, done = rows / abs(rows).max(axis=1, keepdims=True), 0
    for column in range(rows.shape[1]):
        if done < len(rows) and abs(rows[done:, column]).max() > 1e-7:
            best = done + int(np.argmax(abs(rows[done:, column])))
            rows[[done, best]] = rows[[best, done]]
            pivot = rows[done] / rows[done, column]
            rows -= np.outer(rows[:, column], pivot)
            rows[done], done = pivot, done + 1
    return np.where(abs(rows) > 1e-7, rows, 0)


def _prove(loss: Loss, candidates: Sequence[sympy.Expr], proved: list[Invariant]) -> None:
    """For one row of symbols first, which is quick and covers any data; then for these data."""
    losses = [loss] * (loss.objective.rows <= _MAX_WRITTEN_ROWS)
    if isinstance(loss.objective, NetworkObjective):
        losses.insert(0, Loss(loss.objective.on_symbols()))
    for candidate in candidates:
        slopes = sympy.Matrix([candidate.diff(w) for w in loss.weights])
        if any(_vanishes(slopes.dot(form.flow)) for form in losses):
            proved.append(Invariant(candidate, loss.weights))


def _vanishes(rate: sympy.Expr) -> bool:
    """Each kink's side and each other function stands as a free symbol, so a zero is a proof."""
    names: dict[sympy.Expr, sympy.Dummy] = {}

    def above(x: sympy.Expr) -> sympy.Expr:
        x = sympy.expand(x)
        return 1 - above(-x) if x.could_extract_minus_sign() else names.setdefault(sympy.Tuple(x), sympy.Dummy())

    def polynomial(part: sympy.Expr) -> sympy.Expr:
        a, *others = part.args
        if isinstance(part, sympy.Max | sympy.Min) and len(others) == 1:
            side = above(a - others[0] if isinstance(part, sympy.Max) else others[0] - a)
            return side * a + (1 - side) * others[0]
        if isinstance(part, sympy.Abs | sympy.sign):
            return (2 * above(a) - 1) * (a if isinstance(part, sympy.Abs) else 1)
        return above(a) if isinstance(part, sympy.Heaviside) else names.setdefault(part, sympy.Dummy())

    rate = rate.replace(lambda part: isinstance(part, sympy.Function | sympy.Max | sympy.Min), polynomial)
    return bool(sympy.expand(rate) == 0 if rate.is_polynomial() else sympy.cancel(sympy.together(rate)) == 0)
