"""Penalties on the weights, biases included."""

from dataclasses import dataclass
from typing import Any

import sympy

from symbolic.formulas.functions import Magnitude
from symbolic.formulas.numbers import exact
from symbolic.networks.elementwise import Elementwise, X


@dataclass(frozen=True, repr=False)
class Penalty(Elementwise):
    """A formula summed over the weights. Penalties add: `L1(0.01) + L2("lambda")`."""

    def __add__(self, other: "Penalty") -> "Penalty":
        return Penalty(f"{self.name} + {other.name}", self.formula + other.formula)


def _strength(given: Any) -> sympy.Expr:
    strength = exact(given)
    if strength.is_negative:
        raise ValueError(f"The penalty's strength is {strength}; give zero or more, or a symbol.")
    return strength


def L1(strength: Any) -> Penalty:
    """λ‖w‖₁."""
    return Penalty(f"L1({strength})", _strength(strength) * Magnitude(X))


def L2(strength: Any) -> Penalty:
    """λ‖w‖², with no factor ½."""
    return Penalty(f"L2({strength})", _strength(strength) * X**2)
