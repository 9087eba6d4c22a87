"""Implicit methods with a fixed step. f is the rate, -∇U."""

from integrators.runge_kutta.stages import TableauMethod
from integrators.runge_kutta.tableau import Tableau


class BackwardEuler(TableauMethod):
    """The proximal step: w ← the z with z = w + Δt·f(z). Stable at a minimum for every Δt."""

    tableau = Tableau([[1]], [1])
