import signal
import subprocess
import sys

import numpy as np
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

from dynamics import Cyclic, Random, Shuffled, Training, compare, dt, simulate, sweep, work_precision
from dynamics.runs import programs
from integrators import BFGS, RK4, Adam, AdaptiveSDIRK, BackwardEuler, DormandPrince, Euler, Heun, Momentum, Newton
from symbolic import Dataset, Loss, Network, gate
from symbolic.kernels import machine
from tests.problems import AND, DOUBLE_WELL, PRODUCT, XOR, starts

TABLE = Network([2, 3, 1], ["tanh", "identity"]).loss(Dataset(starts(41, 2), starts(41, 1, seed=1)))


@pytest.mark.parametrize(
    "training",
    [
        *(
            Training(XOR, method)
            for method in (Euler(), RK4(), BackwardEuler(), Adam(), BFGS(), DormandPrince(), Newton(descend=True))
        ),
        *(Training(TABLE, Momentum(), batches) for batches in (None, Cyclic(4), Random(3), Random(35), Shuffled(4))),
        Training(XOR, RK4(), Shuffled()),
    ],
    ids=str,
)
def test_numpy_agrees_with_the_kernels(training, monkeypatch):
    points = starts(3, training.loss.size)
    compiled = sweep(training, points, 0.1, time=1.5, seed=4)
    monkeypatch.setattr(programs, "MAX_COMPILED_WEIGHTS", 0)
    interpreted = sweep(training, points, 0.1, time=1.5, seed=4)
    assert compiled.weights == pytest.approx(interpreted.weights, abs=1e-10)
    assert compiled.steps.tolist() == interpreted.steps.tolist()
    assert compiled.evaluations.tolist() == interpreted.evaluations.tolist()


def test_results_do_not_depend_on_lanes_or_threads():
    training, points = Training(TABLE, Adam(), Random(5)), starts(100, TABLE.size)
    one, three = (sweep(training, points, 0.01, steps=50, seed=7, threads=threads) for threads in (1, 3))
    assert (one.weights == three.weights).all()
    assert (simulate(training, points[0], 0.01, steps=50, seed=7).weights == one.weights[0]).all()
    assert (sweep(training, points, 0.01, steps=50, seed=8).weights != one.weights).all()


@given(st.lists(st.floats(0.01, 4), min_size=1, max_size=70))
def test_a_diverging_run_never_disturbs_its_neighbours(sizes):
    runs = sweep(Training(DOUBLE_WELL, Euler()), [0.3], sizes, steps=300)
    for size, w, outcome in zip(sizes, runs.weights, runs.outcome, strict=True):
        alone = sweep(Training(DOUBLE_WELL, Euler()), [0.3], size, steps=300)
        assert (w.tolist(), outcome) == (alone.weights.tolist(), alone.outcome)
        assert np.isfinite(w).all()


def test_starts_steps_and_parameters_broadcast():
    training = Training(Loss("k*w^2/2", ["w"]), Euler())
    w, sizes, k = (np.array([1.0, 2.0])[:, None, None, None], np.array([0.1, 0.2, 0.3])[:, None], np.arange(1, 5))
    runs = sweep(training, w, sizes, steps=7, params={"k": k})
    assert runs.outcome.shape == runs.loss.shape == runs.steps.shape == (2, 3, 4)
    assert runs.weights[..., 0] == pytest.approx(w[..., 0] * (1 - sizes * k) ** 7)
    assert sweep(training, np.empty((0, 1)), 0.1, steps=1, params={"k": 1}).weights.shape == (0, 1)


def test_one_short_run_of_a_middling_network_waits_for_no_compiler(monkeypatch):
    network = Network([2, 60, 1], ["tanh", "identity"])
    loss, w = network.loss(gate("xor")), network.initial_weights(seed=0)
    monkeypatch.setattr(machine, "compile_ir", None)
    run = sweep(Training(loss, Euler()), w, 0.1, steps=20)
    for _ in range(20):
        w = w - 0.1 * loss.gradient(w)
    assert run.weights == pytest.approx(w, abs=1e-12)


def test_other_numbers_do_not_recompile():
    training = Training(Loss("(w^2 - mu)^2", ["w"]), Momentum(sympy.Symbol("beta")))
    sweep(training, starts(5, 1), 0.1, steps=3, params={"mu": 1, "beta": 0.5})
    before = machine.compile_ir.cache_info()
    sweep(training, starts(50, 1), 0.01, steps=30, params={"mu": 2, "beta": 0.9})
    assert machine.compile_ir.cache_info() == before


def test_the_path_its_times_and_the_last_short_step():
    training = Training(Loss("w^2/2"), Euler())
    run = simulate(training, [1], 0.3, time=1)
    assert run.times == pytest.approx([0, 0.3, 0.6, 0.9, 1])
    assert run.path[:, 0] == pytest.approx([1, 0.7, 0.49, 0.343, 0.343 * 0.9])
    assert run.losses == pytest.approx(run.path[:, 0] ** 2 / 2)
    assert simulate(training, [1], 0.1, steps=25, record_every=10).times == pytest.approx([0, 1, 2, 2.5])
    assert simulate(training, [1], 0.1, time=0.3).steps == 3
    assert simulate(training, [1], 0.1, steps=0).path.tolist() == [[1]]
    assert len(simulate(training, [1], 1e-6, steps=1_500_000).path) == 1_500_001


def test_a_run_takes_all_its_steps_unless_asked_to_stop():
    assert simulate(Training(AND, Euler()), [0, 0, 0], 0.5, steps=1000).steps == 1000
    early = simulate(Training(AND, Euler()), [0, 0, 0], 0.5, steps=1000, tol=1e-9)
    assert (early.outcome, len(early.path)) == ("converged", early.steps + 1)
    assert 25 < early.steps < 40
    assert sweep(Training(Loss("w^2/2"), Euler()), [1], 0.5, steps=99, target_loss=0.01).steps == 3


def test_a_spurious_fixed_point_of_rk4():
    run = simulate(Training(DOUBLE_WELL, RK4()), [0.9], 1.39, steps=5000)
    assert run.outcome == "spurious"
    assert run.weights == pytest.approx([0.91474061515])


@pytest.mark.parametrize(
    ("loss", "start", "size", "outcome"),
    [
        (Loss("(tanh(w) - 1/2)^2/2"), [19.5], 1, "undecided"),
        (Loss("(tanh(w) - 1/2)^2/2"), [15], 1, "undecided"),
        (Loss("(logistic(w) - 1)^2"), [40], 1, "undecided"),
        (Loss("log(1 + exp(-w))"), [30], 1, "undecided"),
        (Network([2, 1], "tanh").loss(gate("and", targets=(-0.9, 0.9))), [np.arctanh(0.9), 9, -9], 1, "undecided"),
        (Loss("(a + b - 1)^2 + 1e-10*(a - b)^2"), [3, 0], 0.1, "undecided"),
        (Loss("1e-12*(w - 1)^2"), [0], 1, "undecided"),
        (Loss("1e12*(w - 1/3)^2"), [0], 1e-13, "converged"),
        (Loss("max(0, w)^2"), [-1], 0.1, "converged"),
        (PRODUCT, [1e-12, 1e-12], 1e-3, "undecided"),
        (PRODUCT, [2, 1], 0.1, "converged"),
        (DOUBLE_WELL, [0.3], 1.1, "undecided"),
        (DOUBLE_WELL, [0.3], 2.01, "diverged"),
        (Loss("w^2/2"), [1], 2.01, "diverged"),
        (Loss("cosh(w)"), [5], 1, "diverged"),
        (Loss("sqrt(w)"), [1], 0.1, "failed"),
    ],
    ids=str,
)
@pytest.mark.parametrize("tol", [None, 1e-6])
def test_outcomes(loss, start, size, outcome, tol):
    assert simulate(Training(loss, Euler()), start, size, steps=3000, tol=tol).outcome == outcome


def test_xor_success_rates():
    runs = sweep(Training(XOR, Euler()), starts(4000), 0.1, steps=5000)
    solved = runs.loss < 1e-6
    assert (solved.sum(), (abs(runs.loss - 1 / 4) < 0.02).sum(), (abs(runs.loss - 1 / 3) < 0.02).sum()) == (
        3014,
        963,
        16,
    )
    orientation = np.sign(runs.weights[solved][:, [0, 3]] * runs.weights[solved][:, [1, 4]]).sum(axis=1)
    assert [(orientation == total).sum() for total in (2, -2, 0)] == [1512, 1502, 0]
    assert (runs.outcome[~solved] == "undecided").all()
    clamped = Network([2, 2, 1], ["clamp", "identity"]).loss(gate("xor"))
    assert (sweep(Training(clamped, Euler()), starts(1000), 0.1, steps=5000).loss < 1e-6).mean() == pytest.approx(
        0.321, abs=0.005
    )


@pytest.mark.parametrize(
    ("inputs", "targets", "weight", "bias", "turning_time"),
    [
        (3, (-1, 1), 3.6341945230, -7.3323115487, None),
        (4, (-1, 1), 3.3374451520, -10.1270934697, 8.1680846596),
        (8, (-1, 1), 2.3434873793, -16.6367834746, 1013.3557195),
        (3, (0, 1), 11.0750747706, -22.4055666395, None),
        (4, (0, 1), 9.8913198557, -30.1321295572, 39.009153037),
        (8, (0, 1), 5.9618685122, -42.6520894066, 4092.8492759),
        (4, (-0.9, 0.9), 1.4648212165, -4.3968897430, 8.7977891533),
        (7, (-0.9, 0.9), 1.4495451182, -8.7093679280, 793.55926379),
        (8, (-0.9, 0.9), 0.0732427127, -1.4985938916, None),
    ],
)
def test_long_flows_of_and_with_many_inputs(inputs, targets, weight, bias, turning_time):
    entropy = targets == (0, 1)
    loss = Network([inputs, 1], "logistic" if entropy else "tanh").loss(
        gate("and", inputs, targets=targets), "cross_entropy" if entropy else "half_squared_error"
    )

    def at(time):
        return simulate(Training(loss, DormandPrince()), np.zeros(inputs + 1), time=time).weights

    assert at(1e6) == pytest.approx([weight] * inputs + [bias], abs=1e-5)
    if turning_time:
        assert at(turning_time * 0.9999).sum() < 0 < at(turning_time * 1.0001).sum()


@pytest.mark.parametrize("method", [Euler(), RK4(), Momentum(0.5), Adam()], ids=str)
def test_the_stage_equations_are_the_step(method):
    training, [start] = Training(XOR, method), starts(1)
    known = dict(zip(XOR.weights, start, strict=True)) | {dt: 0.1}
    for equation in training.equations:  # a state that no equation defines starts at zero
        known[equation.lhs] = equation.rhs.xreplace(known).xreplace(dict.fromkeys(equation.rhs.free_symbols, 0))
    stepped = [float(known[sympy.Symbol(f"{w}_next", real=True)]) for w in XOR.weights]
    assert stepped == pytest.approx(simulate(training, start, 0.1, steps=1).weights)


def test_the_implicit_equation():
    assert str(Training(Loss("w^4/4"), BackwardEuler()).equations) == "w_next = -Δt*w_next^3 + w"


def test_compare_from_one_start():
    result = compare(Loss("w^2/2"), [Euler(), RK4(), BackwardEuler()], [1], dt=0.1, time=1)
    assert [row.method for row in result] == ["Euler", "RK4", "BackwardEuler"]
    assert [float(row.max_dt) for row in result] == pytest.approx([2, 2.785293563, np.inf])
    assert (result[0].error, result[2].error) == pytest.approx((np.exp(-1) - 0.9**10, 1.1**-10 - np.exp(-1)))
    assert (result[0].evaluations, result[1].evaluations) == (10, 40)


def test_compare_from_many_starts():
    points = starts(50)
    result = compare(XOR, [Euler(), Euler()], points, dt=[0.1, 5], time=200)
    assert result[0].solved == (sweep(Training(XOR, Euler()), points, 0.1, steps=2000).loss <= 1e-6).mean()
    assert (result[1].solved, result[1].outcome, result[1].error) == (0, "diverged", np.inf)


def test_work_against_precision():
    efforts = work_precision(DOUBLE_WELL, [Euler(), Heun(), DormandPrince()], [0.1], time=3).efforts
    assert [effort.slope for effort in efforts[:2]] == pytest.approx([1, 2], abs=0.02)
    assert efforts[2].errors[-1] < 1e-9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": 1}, "needs a step size"),
        ({"dt": -1, "steps": 1}, "positive"),
        ({"dt": 0.1}, "either steps= or time="),
        ({"dt": 0.1, "steps": 1, "time": 1}, "either steps= or time="),
        ({"dt": 0.1, "steps": 1.5}, "whole number"),
        ({"dt": 1e-30, "time": 1}, "limit"),
        ({"dt": [0.1, 0.2], "steps": 1}, "use sweep"),
        ({"dt": 0.1, "steps": 1, "params": {"mu": 1}}, "no parameter"),
        ({"dt": 0.1, "steps": 1, "start": [1, 2]}, "1 weight"),
        ({"dt": 0.1, "steps": 1, "start": [np.nan]}, "NaN"),
        ({"dt": 0.1, "steps": 10**12, "record_every": 1}, "GiB"),
    ],
)
def test_bad_requests(options, message):
    with pytest.raises(ValueError, match=message):
        simulate(Training(DOUBLE_WELL, Euler()), **{"start": [0.3]} | options)


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
@pytest.mark.parametrize(
    "call", ["simulate(t, [0.3], 1.5, steps=10**14)", "sweep(t, [[0.3]] * 500, 1.5, steps=10**14, threads=2)"]
)
def test_ctrl_c_stops_an_endless_run(call):
    script = f"""
import signal, threading
from dynamics import Training, simulate, sweep
from integrators import Euler
from symbolic import Loss
signal.signal(signal.SIGINT, signal.default_int_handler)
t = Training(Loss("(w^2 - 1)^2/4"), Euler())
threading.Timer(1, lambda: print(flush=True)).start()
{call}
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=60)[1]
        finally:
            process.kill()


@pytest.mark.parametrize("formula", ["x - log(x)", "x - sqrt(x)", "x - log(1 + x)"])
def test_a_run_that_leaves_the_domain_keeps_its_last_good_weights(formula):
    run = simulate(Training(Loss(formula), Euler()), [3], dt=10, steps=20)
    assert (run.outcome, run.steps, run.weights.tolist()) == ("failed", 0, [3])
    assert "undefined" in run.reason and np.isfinite(run.losses).all()


@pytest.mark.parametrize(
    ("formula", "start", "end"),
    [
        ("(x^2 - 1)^2/4 + (y - 1)^2", [1e-20, 1], [1, 1]),
        ("(x^2 - 1)^2/4 + (y - 1)^2", [-1e-100, 3], [-1, 1]),
        ("1000*(x^2 - 1)^2 + (y - 1)^2", [1e-30, 1], [1, 1]),
        ("((x - 5)^2 - 1)^2/4 + (y - 1)^2", [5 + 1e-14, 1], [6, 1]),
        ("(x^2 - 1)^2/4 + (y - 1)^2", [0, 3], [0, 1]),
    ],
)
def test_long_implicit_steps_do_not_hide_the_way_off_a_saddle(formula, start, end):
    run = simulate(Training(Loss(formula), AdaptiveSDIRK()), start, time=1000)
    assert run.times[-1] == 1000 and np.allclose(run.weights, end)


def test_a_run_asks_for_a_training():
    for run in (simulate, sweep):
        with pytest.raises(ValueError, match="takes a Training"):
            run(Loss("x^2"), [1], dt=0.1, steps=1)


def test_a_start_may_be_a_sympy_column():
    run = simulate(Training(Loss("x^2 + y^2 + z^2"), Euler()), sympy.Matrix([2, 4, 6]), dt=0.25, steps=1)
    assert run.weights.tolist() == [1, 2, 3]
