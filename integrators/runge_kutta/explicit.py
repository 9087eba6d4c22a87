"""Explicit methods with a fixed step. f is the rate, -∇U."""

from integrators.runge_kutta.stages import TableauMethod
from integrators.runge_kutta.tableau import Tableau


class Euler(TableauMethod):
    """Gradient descent: w ← w + Δt·f(w)."""

    tableau = Tableau([[]], [1])


class RK4(TableauMethod):
    """The classical method of order 4, with four gradients a step."""

    tableau = Tableau([[], ["1/2"], [0, "1/2"], [0, 0, 1]], ["1/6", "1/3", "1/3", "1/6"])


class Heun(TableauMethod):
    """The explicit trapezoid rule, of order 2."""

    tableau = Tableau([[], [1]], ["1/2", "1/2"])


class Midpoint(TableauMethod):
    """w ← w + Δt·f(w + Δt·f(w)/2), of order 2."""

    tableau = Tableau([[], ["1/2"]], [0, 1])


class RK3(TableauMethod):
    """Kutta's method of order 3."""

    tableau = Tableau([[], ["1/2"], [-1, 2]], ["1/6", "2/3", "1/6"])
