"""Bounds on a loss's gradient and Hessian over boxes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import sympy

from dynamics.algebra.budget import Undecided
from symbolic import Loss
from symbolic.formulas.functions import Logistic
from symbolic.formulas.stable import kinks_of, stabilise
from symbolic.readings.intervals import Bell, Interval, IntervalOps

MAX_TERMS = 3_000  # rows times weights squared


class Bounded(NamedTuple):
    gradient: Interval
    hessian: Interval
    undefined: Any  # the loss is defined nowhere in the box
    singular: Any  # it may fail to be smooth there


def _tight(slope: sympy.Expr) -> sympy.Expr:
    """A form in which the weights occur fewer times, since each occurrence widens an interval."""

    def with_bells(product: sympy.Mul) -> sympy.Expr:
        powers = product.as_powers_dict()
        for base in [base for base in powers if isinstance(base, Logistic)]:
            mirror = Logistic(-base.args[0])
            if powers[base] > 0 and powers.get(mirror, 0) > 0:
                powers[base], powers[mirror] = powers[base] - 1, powers[mirror] - 1
                product *= Bell(base.args[0]) / (base * mirror)
        return product

    slope = slope.replace(lambda part: part.is_Mul and part.has(Logistic), with_bells)
    return sympy.factor_terms(slope) if slope.has(sympy.exp) and not slope.has(Logistic) else slope


class Enclosures:
    """Boxes are an `Interval` of shape (boxes, weights)."""

    def __init__(self, loss: Loss) -> None:
        if any(map(kinks_of, loss.objective.formulas)):  # the cut of atan2 is seen box by box
            raise Undecided("the loss has kinks")
        if loss.objective.rows * loss.size**2 > MAX_TERMS:
            raise Undecided(f"rows × weights² is past the limit of {MAX_TERMS:,}")
        # 1 - tanh² would lose every digit on a plateau; the logistic's slope keeps them.
        self.value = stabilise(loss.expr.replace(sympy.tanh, lambda x: 2 / (1 + sympy.exp(-2 * x)) - 1))
        self.weights = loss.weights
        # The slopes can be smooth where the loss is undefined or jumps, so then it is read too.
        self.may_break = loss.is_partial or self.value.has(sympy.tan, sympy.atan2)
        gradient = [self.value.diff(w) for w in loss.weights]
        upper = {
            (i, j): _tight(gradient[i].diff(loss.weights[j])) for i, j in zip(*np.triu_indices(loss.size), strict=True)
        }
        self.hessian = [upper[min(i, j), max(i, j)] for i, j in np.ndindex(loss.size, loss.size)]
        self.gradient = list(map(_tight, gradient))

    def _read(self, ops: IntervalOps, formulas: Sequence[sympy.Expr], boxes: Interval) -> Interval:
        try:
            with np.errstate(all="ignore"):
                values = ops.evaluate(formulas, {w: boxes[:, i] for i, w in enumerate(self.weights)})
        except NotImplementedError as function:
            raise Undecided(f"{function} has no interval form") from None
        count = len(boxes.low)
        low, high = (
            np.column_stack([np.broadcast_to(getattr(x, end), count) for x in values]) for end in ("low", "high")
        )
        return Interval(low, high)

    def gradient_over(self, boxes: Interval) -> Interval:
        return self._read(IntervalOps(), self.gradient, boxes)

    def over(self, boxes: Interval) -> Bounded:
        ops, (count, size) = IntervalOps(), boxes.low.shape
        both = self._read(ops, [*self.gradient, *self.hessian, *[self.value] * self.may_break], boxes)
        hessian = Interval(*(end[:, size : size + size**2].reshape(count, size, size) for end in (both.low, both.high)))
        return Bounded(
            both[:, :size], hessian, np.broadcast_to(ops.undefined, count), np.broadcast_to(ops.singular, count)
        )


def halves(boxes: Interval, importance: Any) -> Interval:
    """Each box cut across its most important weight, a little off centre: round numbers are often roots."""
    rows, axis = np.arange(len(importance)), np.argmax(importance, axis=1)
    cut = 0.5063 * boxes.low[rows, axis] + 0.4937 * boxes.high[rows, axis]
    low, high = boxes.low.copy(), boxes.high.copy()
    low[rows, axis] = high[rows, axis] = cut
    return Interval(np.vstack([boxes.low, low]), np.vstack([high, boxes.high]))


def joined(parts: Sequence[Interval]) -> Interval:
    return Interval(np.vstack([part.low for part in parts]), np.vstack([part.high for part in parts]))
