"""How a step is taken. Each rule is written once against `contract`, and every analysis can then use it."""

from integrators import schedules
from integrators.contract import Field, Method, Ops, Step
from integrators.optimizers.momentum import Momentum, Nesterov, TwoGradient
from integrators.optimizers.preconditioned import Adagrad, Adam, AdamW, RMSprop
from integrators.runge_kutta.adaptive import DOP853, AdaptiveSDIRK, DormandPrince
from integrators.runge_kutta.chebyshev import RKC
from integrators.runge_kutta.explicit import RK3, RK4, Euler, Heun, Midpoint
from integrators.runge_kutta.implicit import SDIRK, BackwardEuler, ImplicitMidpoint, Trapezoid
from integrators.runge_kutta.stages import RungeKutta
from integrators.runge_kutta.tableau import Tableau
from integrators.second_order.line_search import Backtracking, ExactLineSearch
from integrators.second_order.newton import Newton
from integrators.second_order.quasi_newton import BFGS, LBFGS

__all__ = [
    "BFGS",
    "DOP853",
    "LBFGS",
    "RK3",
    "RK4",
    "RKC",
    "SDIRK",
    "Adagrad",
    "Adam",
    "AdamW",
    "AdaptiveSDIRK",
    "Backtracking",
    "BackwardEuler",
    "DormandPrince",
    "Euler",
    "ExactLineSearch",
    "Field",
    "Heun",
    "ImplicitMidpoint",
    "Method",
    "Midpoint",
    "Momentum",
    "Nesterov",
    "Newton",
    "Ops",
    "RMSprop",
    "RungeKutta",
    "Step",
    "Tableau",
    "Trapezoid",
    "TwoGradient",
    "schedules",
]
