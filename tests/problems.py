"""Problems and checks that several test files use."""

import json
from pathlib import Path

import numpy as np
import sympy

from dynamics import simulate
from symbolic import Dataset, Loss, Network, gate

DATA = Path(__file__).parent / "data"
GATE_CASES = {case["id"]: case for case in json.loads((DATA / "gates.json").read_text())}

AND = Network([2, 1]).loss(gate("and"))
XOR_NETWORK = Network([2, 2, 1], ["tanh", "identity"])
XOR = XOR_NETWORK.loss(gate("xor"))
DOUBLE_WELL = Loss("(w^2 - 1)^2/4")
PRODUCT = Loss("(a*b - 1)^2/2")
HIMMELBLAU = Loss("(x^2 + y - 11)^2 + (x + y^2 - 7)^2")


def case_network(case):
    return Network(case["sizes"], case["activations"], case["bias"])


def case_loss(case):
    return case_network(case).loss(Dataset(case["inputs"], case["targets"]))


def starts(count, size=9, seed=0):
    return np.random.default_rng(seed).normal(size=(count, size))


def equal(a, b):
    """Two exact numbers or formulas."""
    gap = sympy.sympify(a) - sympy.sympify(b)
    return sympy.simplify(gap) == 0 if gap.free_symbols else abs(gap.evalf(50)) < 1e-40


def all_equal(left, right):
    return all(equal(a, b) for a, b in zip(left, right, strict=True))


def assert_is_the_bound(training, point, bound, nudge=1e-6, margin=0.01):
    """A run from next to the point settles just below the bound, and leaves just above it."""
    w = np.array(getattr(point, "weights", point), dtype=float)
    start = w + nudge * np.cos(np.arange(1, len(w) + 1))
    below, above = (simulate(training, start, float(bound) * (1 + x), steps=4000) for x in (-margin, margin))
    assert abs(training.loss.gradient(below.weights)).max() < 0.1 * abs(training.loss.gradient(start)).max()
    assert abs(below.weights - w).max() < 100 * nudge < abs(above.path - w).max()
