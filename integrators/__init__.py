"""How a step is taken. Each rule is written once against `contract`, and every analysis can then use it."""

from integrators.contract import Field, Method, Ops, Step
from integrators.runge_kutta.explicit import RK4, Euler
from integrators.runge_kutta.implicit import BackwardEuler
from integrators.runge_kutta.stages import RungeKutta
from integrators.runge_kutta.tableau import Tableau

__all__ = ["RK4", "BackwardEuler", "Euler", "Field", "Method", "Ops", "RungeKutta", "Step", "Tableau"]
