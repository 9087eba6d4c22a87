"""Implicit methods with a fixed step. f is the rate, -∇U."""

from integrators.runge_kutta.stages import TableauMethod
from integrators.runge_kutta.tableau import Tableau


class BackwardEuler(TableauMethod):
    """The proximal step: w ← the z with z = w + Δt·f(z). Stable at a minimum for every Δt."""

    tableau = Tableau([[1]], [1])


class ImplicitMidpoint(TableauMethod):
    """w ← the z with z = w + Δt·f((w + z)/2), of order 2. Stiff directions alternate and die slowly."""

    tableau = Tableau([["1/2"]], [1])


class Trapezoid(TableauMethod):
    """w ← the z with z = w + Δt·(f(w) + f(z))/2, of order 2."""

    tableau = Tableau([[], ["1/2", "1/2"]], ["1/2", "1/2"])


class SDIRK(TableauMethod):
    """Five implicit stages of order 4. It is L-stable: stiff directions die at once."""

    tableau = Tableau(
        [
            ["1/4"],
            ["1/2", "1/4"],
            ["17/50", "-1/25", "1/4"],
            ["371/1360", "-137/2720", "15/544", "1/4"],
            ["25/24", "-49/48", "125/16", "-85/12", "1/4"],
        ],
        ["25/24", "-49/48", "125/16", "-85/12", "1/4"],
    )
