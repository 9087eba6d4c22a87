"""Activations. Each is a formula; SymPy takes its slope."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import sympy

from symbolic.formulas import functions as f
from symbolic.formulas.numbers import exact
from symbolic.networks.elementwise import Elementwise, X, as_formula, keyword
from symbolic.readings.duals import primal
from symbolic.readings.ops import Ops, Value

Pullback = Callable[[Value], Value]  # from the slope in a layer's outputs to that in its sums


@dataclass(frozen=True, repr=False)
class Activation(Elementwise):
    """`inverse`, in terms of `X`, is given for a smooth activation that only rises."""

    inverse: Any = None

    def subs(self, values: Mapping[str, sympy.Expr]) -> Self:
        inverse = self.inverse if self.inverse is None else self.inverse.xreplace(self._replacements(values))
        return replace(super().subs(values), inverse=inverse)

    def forward(self, ops: Ops, sums: Value) -> Value:
        return self.read(ops, [self.formula], sums)[0]

    def linearise(self, ops: Ops, sums: Value) -> tuple[Value, Pullback]:
        if self.slope == 1:
            return self.forward(ops, sums), lambda slopes: slopes
        outputs, gains = self.read(ops, [self.formula, self.slope], sums)
        return outputs, lambda slopes: slopes * gains


@dataclass(frozen=True, repr=False)
class Softmax(Activation):
    """`formula`, the exponential, divided by its sum over the layer."""

    name: str = "softmax"
    formula: sympy.Expr = sympy.exp(X)  # noqa: RUF009

    def shifted(self, ops: Ops, sums: Value) -> Value:
        """Sums with the same softmax whose exponentials cannot overflow."""
        return sums - ops.overflow_guard(primal(sums))

    def forward(self, ops: Ops, sums: Value) -> Value:
        grown = super().forward(ops, self.shifted(ops, sums))
        return grown * (1 / grown.sum(axis=-1, keepdims=True))

    def linearise(self, ops: Ops, sums: Value) -> tuple[Value, Pullback]:
        shares = self.forward(ops, sums)
        return shares, lambda slopes: shares * (slopes - (slopes * shares).sum(axis=-1, keepdims=True))


def _relaxation(tau: Any) -> sympy.Expr:
    tau = exact(tau)
    if tau.is_positive is False:
        raise ValueError(f"The relaxation τ is {tau}; give a positive number or a symbol.")
    return tau


def _titled(name: str, setting: sympy.Expr, default: Any) -> str:
    return name if setting == exact(default) else f"{name}({setting})"


def _logit(tau: sympy.Expr) -> sympy.Expr:
    return tau * sympy.log(X / (tau - X))


def logistic(tau: Any = 1) -> Activation:
    """τ / (1 + e^(-r/τ))."""
    tau = _relaxation(tau)
    return Activation(_titled("logistic", tau, 1), tau * f.Logistic(X / tau), _logit(tau))


def softplus(tau: Any = 1) -> Activation:
    """τ·log(1 + e^(r/τ)), which tends to ReLU as τ → 0."""
    tau = _relaxation(tau)
    return Activation(_titled("softplus", tau, 1), tau * f.Softplus(X / tau), tau * sympy.log(sympy.exp(X / tau) - 1))


def leaky_relu(negative_slope: Any = 0.01) -> Activation:
    """r above zero, negative_slope·r below."""
    leak = exact(negative_slope)
    return Activation(_titled("leaky_relu", leak, 0.01), f.Maximum(X, 0, 0) + leak * f.Minimum(X, 0, 1))


def elu(alpha: Any = 1) -> Activation:
    """r above zero, α·(e^r - 1) below."""
    alpha = exact(alpha)
    return Activation(_titled("elu", alpha, 1), f.Maximum(X, 0, 0) + alpha * f.Expm1(f.Minimum(X, 0, 1)))


def _within(limit: Any, inverse: sympy.Expr) -> sympy.Expr:
    return sympy.Piecewise((inverse, abs(X) < limit))


ACTIVATIONS = {
    activation.name: activation
    for activation in (
        Activation("identity", X),
        Activation("tanh", sympy.tanh(X), sympy.atanh(X)),
        logistic(),
        softplus(),
        Activation("relu", f.Maximum(X, 0, 0)),
        leaky_relu(),
        elu(),
        Activation("gelu", X * sympy.erfc(-X / sympy.sqrt(2), evaluate=False) / 2),
        Activation("clamp", f.Minimum(f.Maximum(X, -1, 1), 1, 1)),
        Activation("arctan", sympy.atan(X), _within(sympy.pi / 2, sympy.tan(X))),
        Activation("softsign", X / (1 + f.Magnitude(X)), _within(1, X / (1 - abs(X)))),
        Activation("sin", sympy.sin(X)),
        Activation("gaussian", sympy.exp(-(X**2))),
        Softmax(),
    )
}
_ALIASES = {"linear": "identity", "sigmoid": "logistic", "atan": "arctan"}


def activation(given: Any) -> Activation:
    """From a name, a formula in r (text or SymPy), or a function of one SymPy value."""
    if isinstance(given, Activation):
        return given
    if isinstance(given, str) and given.strip() != "r" and keyword(given).isidentifier():
        name = _ALIASES.get(keyword(given), keyword(given))
        if name not in ACTIVATIONS:
            raise ValueError(
                f"There is no activation named {given!r}; give a formula in r, or one of {', '.join(ACTIVATIONS)}."
            )
        return ACTIVATIONS[name]
    formula = as_formula(given, [X], ["r", "x", "z"], "activation")
    return Activation(str(f.plain(formula).xreplace({X: sympy.Symbol("r")})), formula)
