import platform

import mpmath
import numpy as np
import pytest
from scipy.stats import chisquare

from symbolic import Dataset, Network
from symbolic.kernels import machine
from symbolic.kernels.programs import Interpreter, Kernel, Turn
from symbolic.readings.arrays import ArrayOps
from symbolic.readings.randomness import permuted, uniform
from tests.problems import starts

RANDOM = np.random.default_rng(0)
WIDE = np.concatenate(
    [
        RANDOM.uniform(-30, 30, 400),
        RANDOM.normal(size=400),
        10.0 ** RANDOM.uniform(-300, 2.8, 400),
        RANDOM.uniform(-700, 709.7, 200),
    ]
)
PROCESSORS = [None]
if platform.machine() in ("x86_64", "AMD64"):
    PROCESSORS.append(machine.Processor("x86-64", "+sse2"))  # no fused multiply-add


def compiled(name, x, processor=None):
    return Kernel(lambda ops, x: Turn(ops.primitive(name, x)), 0.0, processor=processor)(np.array(x)[:, None]).results[
        :, 0
    ]


@pytest.mark.parametrize("processor", PROCESSORS)
@pytest.mark.parametrize(
    ("name", "lowest"),
    [
        ("exp", -708),
        ("expm1", -800),
        ("tanh", -800),
        ("log", 0),
        ("log1p", -1),
        ("erfc", -800),
        ("sin", -800),
    ],
)
def test_functions_are_within_a_few_roundings_of_mpmath(name, lowest, processor):
    x = np.concatenate([WIDE, -WIDE])
    x = x[(x > lowest) & (x < (25 if name == "erfc" else 709.7))]
    with mpmath.workdps(40):
        expected = np.array([float(getattr(mpmath, name)(value)) for value in x])
    assert (abs(compiled(name, x, processor) - expected) <= 4 * np.spacing(abs(expected))).all()


@pytest.mark.parametrize("name", ["exp", "expm1", "tanh", "log", "log1p"])
def test_functions_at_the_edges_of_floating_point(name):
    x = [0, 5e-324, 1e-310, -1, -2, 709.78, 710, -740, -800, 1e308, -1e308, np.inf, -np.inf, np.nan]
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(compiled(name, x), getattr(np, name)(x), rtol=1e-15, atol=5e-324)


def test_tanh_is_odd_and_never_passes_one():
    x = np.concatenate([WIDE, np.linspace(17, 21, 5000)])
    assert (compiled("tanh", -x) == -compiled("tanh", x)).all()
    assert abs(compiled("tanh", x)).max() == 1


def test_lanes_loop_and_refill_independently():
    def collatz(ops, state):
        n, count = state
        odd = ops.iterate(lambda m: ops.equal(m, 2 * ops.primitive("floor", m / 2)), lambda m: m / 2, 3 * n + 1)
        return Turn(count + 1, (odd, count + 1), odd <= 1)

    rows = np.column_stack([np.arange(1, 400, 2), np.zeros(200)])
    expected = Interpreter(collatz, (0.0, 0.0))(rows).results
    assert expected[13] == 41  # from 27
    assert (Kernel(collatz, (0.0, 0.0))(rows).results == expected).all()


@pytest.mark.parametrize("rows", [3, 9, 16, 101])
def test_sums_over_rows_do_not_depend_on_the_lanes(rows):
    loss = Network([3, 4, 2], "tanh").loss(Dataset(starts(rows, 3), starts(rows, 2, seed=1)))
    points = starts(5, loss.size)
    wide, lone = (
        Kernel(lambda ops, w: Turn(loss.objective.gradient(ops, w)), points[0], lone)(points).results
        for lone in (False, True)
    )
    assert (wide == lone).all()
    assert wide == pytest.approx(loss.gradient(points), abs=1e-14)


@pytest.mark.parametrize("count", [4, 50])
def test_random_orders_are_uniform_permutations(count):
    ops = ArrayOps()
    keys = uniform(ops, 0.5, np.arange(12_000.0))[:, None]
    orders = permuted(ops, keys, count, np.arange(float(count)), count).astype(int)
    assert (np.sort(orders) == np.arange(count)).all()
    pairs = np.bincount(orders[:, 0] * count + orders[:, -1], minlength=count**2)
    assert chisquare(pairs[~np.eye(count, dtype=bool).ravel()]).pvalue > 1e-3
