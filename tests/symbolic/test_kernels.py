import platform
import re

import llvmlite.binding as llvm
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
    [("exp", -708), ("expm1", -800), ("tanh", -800), ("log", 0), ("log1p", -1), ("erfc", -800), ("sin", -800)],
)
def test_functions_are_within_a_few_roundings_of_mpmath(name, lowest, processor):
    x = np.concatenate([WIDE, -WIDE])
    x = x[(x > lowest) & (x < (25 if name == "erfc" else 709.7))]
    with mpmath.workdps(40):
        expected = np.array([float(getattr(mpmath, name)(value)) for value in x])
    assert (abs(compiled(name, x, processor) - expected) <= 4 * np.spacing(abs(expected))).all()


@pytest.mark.parametrize("name", ["exp", "expm1", "tanh", "log", "log1p", "sin", "cos"])
def test_functions_at_the_edges_of_floating_point(name):
    x = [0, 5e-324, 1e-310, -1, -2, 709.78, 710, -740, -800, 1e308, -1e308, np.inf, -np.inf, np.nan]
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(compiled(name, x), getattr(np, name)(x), rtol=1e-15, atol=5e-324)


@pytest.mark.parametrize("processor", PROCESSORS)
@pytest.mark.parametrize("name", ["sin", "cos"])
def test_sines_keep_their_digits_near_zeros_and_at_huge_angles(name, processor):
    random = np.random.default_rng(1)
    turns = np.concatenate([np.arange(-50, 50), random.integers(700_000, size=1000)]) * np.pi / 2
    x = random.permutation(np.concatenate([WIDE, turns, -(10 ** random.uniform(0, 20, 1000))]))
    with mpmath.workdps(60):
        expected = np.array([float(getattr(mpmath, name)(value)) for value in x])
    assert (abs(compiled(name, x, processor) - expected) <= 3 * np.spacing(abs(expected))).all()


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


def descent(processor, lone):
    """Twenty steps on a table: the kernel, some starts, and NumPy's ends."""
    loss = Network([2, 2, 1], "tanh").loss(Dataset(starts(21, 2), starts(21, 1, seed=1)))

    def body(ops, state):
        w, steps = state
        w = w - 0.1 * loss.objective.gradient(ops, w)
        return Turn(w, (w, steps + 1), steps >= 19)

    rows, shape = np.column_stack([starts(5), np.zeros(5)]), (np.zeros(9), 0.0)
    return Kernel(body, shape, lone, processor), rows, Interpreter(body, shape)(rows).results


@pytest.mark.parametrize("lone", [False, True])
@pytest.mark.parametrize("processor", PROCESSORS)
def test_descent_is_right_with_and_without_fused_multiply_add(processor, lone):
    kernel, rows, expected = descent(processor, lone)
    assert kernel(rows).results == pytest.approx(expected, abs=1e-13)


@pytest.mark.parametrize("lone", [False, True])
@pytest.mark.parametrize(
    ("triple", "processor", "instruction"),
    [
        ("x86_64-unknown-linux-gnu", machine.Processor("skylake-avx512", "+avx512f"), r"vfmadd\w+pd.*zmm"),
        ("aarch64-unknown-linux-gnu", machine.Processor("generic", "+neon"), r"fmla.*\.2d"),
    ],
)
def test_kernels_compile_for_other_processors(triple, processor, instruction, lone, monkeypatch):
    def assembly(ir, processor):
        target = llvm.Target.from_triple(triple).create_target_machine(*processor, opt=2)
        return target.emit_assembly(llvm.parse_assembly(ir))

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    monkeypatch.setattr(machine, "compile_ir", assembly)
    assert re.search(instruction, descent(processor, lone)[0].code)


@pytest.mark.parametrize("count", [4, 50])
def test_random_orders_are_uniform_permutations(count):
    ops = ArrayOps()
    keys = uniform(ops, 0.5, np.arange(12_000.0))[:, None]
    orders = permuted(ops, keys, count, np.arange(float(count)), count).astype(int)
    assert (np.sort(orders) == np.arange(count)).all()
    pairs = np.bincount(orders[:, 0] * count + orders[:, -1], minlength=count**2)
    assert chisquare(pairs[~np.eye(count, dtype=bool).ravel()]).pvalue > 1e-3


@pytest.mark.parametrize("name", ["tanh", "exp", "expm1", "log1p"])
def test_large_arrays_get_the_values_that_numpy_gives(name):
    random = np.random.default_rng(0)
    x = (random.normal(size=(151, 151)) * 10.0 ** random.uniform(-12, 3, (151, 151))).T
    x[-1, -4:] = np.nan, np.inf, -np.inf, 0
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(ArrayOps().primitive(name, x), getattr(np, name)(x), rtol=2e-15, atol=1e-320)
