"""Problems and checks that several test files use."""

import json
from pathlib import Path

import numpy as np
import sympy

from dynamics import sweep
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


def growth_around(training, point, bound, nudge=1e-6, margin=0.01, steps=4000, params=None):
    """How the gradient's size changes over a run from next to the point, just below and just above a bound."""
    w = np.array(getattr(point, "weights", point), dtype=float)
    start = w + nudge * np.cos(np.arange(1, len(w) + 1))
    sizes = float(bound) * np.array([1 - margin, 1 + margin])
    lengths = [steps // 8, steps // 4, steps // 2, steps]
    ends = np.array([sweep(training, start, sizes, steps=count, params=params).weights for count in lengths])
    settled = abs(training.loss.gradient(ends[-1, 0])).max() / abs(training.loss.gradient(start)).max()
    return settled, abs(ends[:, 1] - w).max() / nudge


def assert_is_the_bound(training, point, bound, **options):
    below, above = growth_around(training, point, bound, **options)
    assert below < 0.1, "a run just below the bound must settle"
    assert above > 100, "a run just above the bound must leave"
