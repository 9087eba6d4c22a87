"""Explicit methods with a fixed step. f is the rate, -∇U."""

from integrators.runge_kutta.stages import TableauMethod
from integrators.runge_kutta.tableau import Tableau


class Euler(TableauMethod):
    """Gradient descent: w ← w + Δt·f(w)."""

    tableau = Tableau([[]], [1])


class RK4(TableauMethod):
    """The classical method of order 4, with four gradients a step."""

    tableau = Tableau([[], ["1/2"], [0, "1/2"], [0, 0, 1]], ["1/6", "1/3", "1/3", "1/6"])
