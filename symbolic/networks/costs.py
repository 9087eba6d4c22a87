"""Costs: what one sample adds to the loss, summed over its outputs."""

from dataclasses import dataclass
from typing import Any

import sympy

from symbolic.formulas import functions as f
from symbolic.networks.activations import Activation, Softmax
from symbolic.networks.elementwise import TARGET, Elementwise, X, as_formula, keyword
from symbolic.readings.ops import Ops, Value


@dataclass(frozen=True, repr=False)
class Cost(Elementwise):
    """A `fused` cost includes the last activation, and so reads the last layer's sums (the logits)."""

    fused: bool = False

    @property
    def pulls_to_target(self) -> bool:
        """True of the named costs: each is convex, never negative, and lowest where output equals target."""
        return self.name in COSTS

    def values(self, ops: Ops, outputs: Value, targets: Value) -> Value:
        return self.read(ops, [self.formula], outputs, targets)[0]

    def slopes(self, ops: Ops, outputs: Value, targets: Value) -> Value:
        return self.read(ops, [self.slope], outputs, targets)[0]


@dataclass(frozen=True, repr=False)
class SoftmaxCrossEntropy(Cost):
    """`formula` is in terms of the log-softmax, whose pullback is s - softmax·Σs."""

    def values(self, ops: Ops, outputs: Value, targets: Value) -> Value:
        shifted = Softmax().shifted(ops, outputs)
        return super().values(ops, shifted - ops.log(ops.exp(shifted).sum(axis=-1, keepdims=True)), targets)

    def slopes(self, ops: Ops, outputs: Value, targets: Value) -> Value:
        slopes = ops.evaluate([self.slope], {TARGET: targets})[0]
        return slopes - Softmax().forward(ops, outputs) * slopes.sum(axis=-1, keepdims=True)


_SQUARED = {"half_squared_error": (X - TARGET) ** 2 / 2, "squared_error": (X - TARGET) ** 2}
_CROSS_ENTROPY = ("cross_entropy", "binary_cross_entropy", "softmax_cross_entropy")
COSTS = (*_SQUARED, "cross_entropy")


def cost_after(last: Activation, given: Any) -> Cost:
    """From a name, a formula in `output` and `target`, or a function of the two."""
    if isinstance(given, str) and keyword(given) in _SQUARED:
        return Cost(keyword(given), _SQUARED[keyword(given)])
    if isinstance(given, str) and keyword(given) in _CROSS_ENTROPY:
        return _cross_entropy(last)
    if isinstance(given, str) and given.strip().isidentifier():
        raise ValueError(
            f"There is no cost named {given!r}; give a formula in output and target, or one of {', '.join(COSTS)}."
        )
    formula = as_formula(given, [X, TARGET], ["output target", "y t", "y d"], "cost")
    named = f.plain(formula).xreplace({X: sympy.Symbol("output"), TARGET: sympy.Symbol("target")})
    return Cost(str(named), formula)


def _cross_entropy(last: Activation) -> Cost:
    if isinstance(last, Softmax):
        return SoftmaxCrossEntropy("cross_entropy", -TARGET * X, fused=True)
    # With a relaxation the probability is output/τ, since the output itself runs up to τ.
    _, probability = last.formula.as_independent(X, as_Add=False)
    if not isinstance(probability, f.Logistic):
        raise ValueError(
            f"Cross entropy needs probabilities, not {last}; make the last activation logistic or softmax."
        )
    logit = probability.args[0]
    return Cost("cross_entropy", TARGET * f.Softplus(-logit) + (1 - TARGET) * f.Softplus(logit), fused=True)
