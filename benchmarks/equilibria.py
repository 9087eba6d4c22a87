"""Fixed points beside sympy.solve and a SciPy multi-start: python benchmarks/equilibria.py"""

import time

import numpy as np
import sympy
from scipy.optimize import root

from dynamics import fixed_points
from dynamics.algebra.budget import Undecided, within
from symbolic import L2, Dataset, Loss, Network

PATIENCE = 30
STARTS = 1_024
PROBLEMS = {
    "Himmelblau": (Loss("(x^2 + y - 11)^2 + (x + y^2 - 7)^2"), (-5, 5)),
    "six-hump camel": (Loss("(4 - 2.1*x^2 + x^4/3)*x^2 + x*y + (4*y^2 - 4)*y^2"), (-3, 3)),
    "Müller-Brown": (
        Loss(
            "-200*exp(-(x - 1)^2 - 10*y^2) - 100*exp(-x^2 - 10*(y - 0.5)^2)"
            " - 170*exp(-6.5*(x + 0.5)^2 + 11*(x + 0.5)*(y - 1.5) - 6.5*(y - 1.5)^2)"
            " + 15*exp(0.7*(x + 1)^2 + 0.6*(x + 1)*(y - 1) + 0.7*(y - 1)^2)"
        ),
        (-1.5, 2),
    ),
    "waves in a bowl": (Loss("sin(5*x)*cos(4*y) + (x^2 + y^2)/10"), (-5, 5)),
    "1-1-1 tanh, L2": (
        Network([1, 1, 1], ["tanh", "identity"]).loss(
            Dataset([-1, 0, 1, 2, 3], [0.2, -0.5, 0.4, 0.9, 0.7]), penalty=L2(0.01)
        ),
        (-3, 3),
    ),
}


def ours(loss, box):
    found = fixed_points(loss, box)
    return f"{len(found)}{', proved' * found.complete}"


def by_sympy(loss, box):
    try:
        solutions = within(PATIENCE, lambda: sympy.solve(list(loss.flow), loss.weights, dict=True))
    except (Undecided, NotImplementedError):
        return "no answer"
    return sum(all(abs(complex(value).imag) < 1e-12 for value in solution.values()) for solution in solutions)


def by_scipy(loss, box):
    gradient = sympy.lambdify([loss.weights], list(-loss.flow), "math", cse=True)
    hessian = sympy.lambdify([loss.weights], loss.hessian.tolist(), "math", cse=True)
    found = set()
    for start in np.random.default_rng(0).uniform(*box, (STARTS, loss.size)):
        try:
            result = root(gradient, start, jac=hessian, tol=1e-12)
        except OverflowError:
            continue
        if abs(result.fun).max() < 1e-9 and ((box[0] <= result.x) & (result.x <= box[1])).all():
            found.add(tuple(np.round(result.x, 5) + 0.0))
    return len(found)


if __name__ == "__main__":
    print(f"| loss | ours | `sympy.solve` | SciPy, {STARTS:,} starts |\n|---|---|---|---|")
    for name, problem in PROBLEMS.items():
        cells = []
        for route in (ours, by_sympy, by_scipy):
            began = time.perf_counter()
            cells.append(f"{route(*problem)}, {time.perf_counter() - began:.2f} s")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
