import numpy as np
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

from dynamics import (
    Cyclic,
    Training,
    classify,
    continuation,
    dt,
    lyapunov,
    modified_flow,
    orbit_diagram,
    periodic_orbits,
    simulate,
    sweep,
)
from dynamics.orbits.iteration import StepMap
from dynamics.runs import programs
from integrators import (
    BFGS,
    RK4,
    SDIRK,
    Adam,
    Backtracking,
    BackwardEuler,
    Euler,
    ExactLineSearch,
    Heun,
    ImplicitMidpoint,
    Momentum,
    Newton,
    RMSprop,
    TwoGradient,
)
from symbolic import Loss
from tests.problems import AND, DOUBLE_WELL, PRODUCT, XOR, equal, starts

WELL = Training(DOUBLE_WELL, Euler())
FAMILY = Training(Loss("(w^2 - mu)^2/4", ["w"]), Euler())
w, mu = FAMILY.loss.weights[0], FAMILY.parameters[0]


@pytest.mark.parametrize(
    "method",
    [
        Euler(),
        RK4(),
        BackwardEuler(),
        SDIRK(),
        Momentum(),
        Adam(),
        RMSprop(),
        Newton(),
        Backtracking(),
        ExactLineSearch(),
        BFGS(),
    ],
    ids=str,
)
def test_the_tangent_map_is_the_steps_derivative(method):
    step = StepMap(Training(Loss("(a*tanh(b) - 1)^2/2 + (a - b)^2/4 + a^4/9"), method), 0.3, None)
    [x] = step.images(step.first_points(np.array([[1.4, 0.6]])), 1)
    nudges = 1e-6 * np.diag(np.where(x, abs(x), 1))
    differences = (step.images(x + nudges, 2) - step.images(x - nudges, 2)).T / (2 * np.diag(nudges))
    seen = (x == 0) | (abs(x) > 1e-10)  # a nudge of Newton's tiny damping is lost in rounding
    assert step.linearised(x[None], 2)[1][0][:, seen] == pytest.approx(differences[:, seen], rel=1e-5, abs=1e-6)


def test_the_exponent_of_full_chaos_is_ln_3():
    result = lyapunov(WELL, [0.3], 2, steps=100_000)
    assert result.exponents == pytest.approx([np.log(3)], abs=0.002)
    assert result.settled.all() and result.error < 0.002


@given(st.floats(0.05, 0.45), st.floats(0.1, 0.9))
def test_at_a_minimum_the_spectrum_is_the_logarithm_of_the_multipliers(size, beta):
    loss = Loss("(a + b)^2/2 + 3*(a - b)^2/2")
    exponents = lyapunov(
        Training(loss, Momentum(sympy.Symbol("b1"))), [1, 0], size, steps=4000, count=4, params={"b1": beta}
    ).exponents
    roots = np.concatenate([np.roots([1, size * curvature - 1 - beta, beta]) for curvature in (2, 6)])
    if abs(roots).max() < 0.999:
        assert exponents == pytest.approx(np.sort(np.log(abs(roots)))[::-1], abs=0.004)


def test_a_chaotic_spectrum_sums_to_the_mean_log_determinant(monkeypatch):
    training = Training(PRODUCT, Euler())
    path = simulate(training, [0.3, 0.4], 1.5, steps=40).path[:-1]
    logs = np.log(abs(np.linalg.det(np.eye(2) - 1.5 * PRODUCT.hessian_at(path))))
    for limit in (1000, 0):  # compiled, then on NumPy
        monkeypatch.setattr(programs, "MAX_COMPILED_WEIGHTS", limit)
        assert lyapunov(training, [0.3, 0.4], 1.5, steps=40, transient=0, count=2).exponents.sum() == pytest.approx(
            logs.mean(), rel=1e-5
        )


def test_a_diverged_run_has_no_exponent():
    result = lyapunov(Training(Loss("w^2/2"), Euler()), [1], [3, 0.5], steps=50)
    assert np.isnan(result.exponents[0]) and result.outcome[0] == "diverged"
    assert result.exponents[1] == pytest.approx([np.log(0.5)])
    assert classify(Training(Loss("w^2/2"), Euler()), [1], 3, steps=50).outcome == "diverged"


def test_the_route_to_chaos():
    result = classify(WELL, [0.3], [0.5, 0.9999, 1.1, 1.25, 1.29, 1.302, 1.4, 2.01], steps=4000)
    assert result.outcome.tolist() == ["converged", "undecided", *["periodic"] * 4, "chaotic", "diverged"]
    assert result.period.tolist() == [1, 0, 2, 4, 8, 32, 0, 0]
    assert result.kind[0] == "minimum"
    assert classify(WELL, [0.3], 0.9999, steps=400_000).outcome == "converged"
    assert classify(WELL, [0.3], 5**0.5 - 1 - 1e-4, steps=4000).period in (0, 2)


def test_monotone_until():
    rises = [(np.diff(simulate(WELL, [0.3], size, steps=40).losses) > 1e-25).any() for size in (0.82, 0.84)]
    near = [
        sweep(WELL, np.linspace(0.01, (1 + 2 / size) ** 0.5, 2000)[:-1, None], size, steps=1) for size in (0.82, 0.84)
    ]
    worst = [
        (run.loss / DOUBLE_WELL.value(np.linspace(0.01, (1 + 2 / size) ** 0.5, 2000)[:-1, None])).max()
        for run, size in zip(near, (0.82, 0.84), strict=True)
    ]
    assert not rises[0]
    assert worst[0] <= 1 < worst[1]  # the threshold is 2√2 - 2


def test_a_chaotic_transient_is_not_chaos():
    # Just inside the period-3 window, runs wander chaotically before they are caught.
    points = np.linspace(0.2, 1.2, 300)[:, None]
    size = np.linspace(1.44, 1.47, 3001)
    size = size[np.flatnonzero(classify(WELL, [0.3], size, steps=40_000).period == 3)[0]]
    short = lyapunov(WELL, points, size, steps=400, transient=0)
    assert (short.exponents > 0.02).any()
    assert not (short.settled & (short.exponents > 0.02)).any()
    assert "chaotic" not in classify(WELL, points, size, steps=400).counts
    assert (classify(WELL, points, size, steps=40_000).period == 3).all()


@pytest.mark.parametrize(
    ("training", "start", "size", "label"),
    [
        (Training(Loss("log(1 + exp(-w))"), Euler()), [0], 1, "escaping"),
        (Training(Loss("(w - 5)^2/2"), Euler()), [0], 5e-4, "undecided"),
        (Training(Loss("(w - 5)^4"), Euler()), [4], 0.01, "undecided"),
        (Training(PRODUCT, Euler()), [1e-30, 1e-30], 0.01, "undecided"),
        (Training(PRODUCT, Euler()), [1, -1], 0.1, "converged to a saddle"),
        (Training(PRODUCT, Euler()), [2, 1], 0.1, "converged to a minimum"),
        (Training(DOUBLE_WELL, Newton()), [0.1], 1, "converged to a maximum"),
        (Training(DOUBLE_WELL, RK4()), [0.9], 1.39, "spurious"),
        (Training(AND, Euler(), Cyclic()), [0, 0, 0], 0.1, "period 4"),
        (Training(Loss("w^2/2"), Euler()), [1], 2, "period 2"),
    ],
    ids=str,
)
def test_labels(training, start, size, label):
    assert classify(training, start, size, steps=4000).labels == label


def test_the_catapult():
    training = Training(Loss("(u*v)^2/2"), Euler())
    result = classify(training, [1, 0.001], [1.5, 2.5, 3.0, 3.5, 4.1], steps=3000)
    assert result.outcome.tolist() == ["converged"] * 4 + ["diverged"]
    assert (result.weights[:4] ** 2).sum(axis=1) == pytest.approx(
        [0.99999600001, 0.51292780245, 0.061853834703, 0.32395856704], rel=1e-7
    )
    assert [
        abs(simulate(training, [1, 0.001], size, steps=300).path.prod(axis=1)).max() > 0.01 for size in (1.5, 2.5)
    ] == [False, True]


def test_the_two_cycle_of_the_double_well_in_closed_form():
    [family] = [family for family in periodic_orbits(FAMILY, 2) if sympy.degree(family.polynomial, w) == 4]
    assert equal(family.polynomial, w**4 - (mu + 1 / dt) * w**2 + 1 / dt**2)
    assert equal(family.multiplier, 9 - 2 * (1 + dt * mu) ** 2)
    assert family.stable_dt.subs(mu, 1) == sympy.Interval.open(1, sympy.sqrt(5) - 1)
    found = periodic_orbits(WELL, 2, 1.1, box=(0, 1.5))
    [orbit] = found
    assert found.complete and orbit.stable and orbit.evidence == "exact"
    assert orbit.points.ravel() == pytest.approx([0.814551626874541, 1.1160629714523047], abs=1e-14)
    assert [float(x) for x in orbit.exact] == pytest.approx(orbit.points.ravel())


def test_the_search_finds_what_algebra_finds():
    disguised = Training(Loss("(w^2 - 1)^2/4 + 1e-30*sin(w)"), Euler())
    exact, searched = (periodic_orbits(training, 3, 1.9) for training in (WELL, disguised))
    assert (exact.complete, searched.complete) == (True, False)
    assert sorted(o.points.min() for o in searched) == pytest.approx(sorted(o.points.min() for o in exact))
    assert sorted(o.multipliers[0].real for o in searched) == pytest.approx(
        sorted(o.multipliers[0].real for o in exact)
    )


def test_period_one_gives_spurious_fixed_points():
    spurious, true = (
        periodic_orbits(Training(DOUBLE_WELL, RK4()), 1, 1.39, box=(0.9, 0.92))[0],
        periodic_orbits(Training(DOUBLE_WELL, RK4()), 1, 1.39, box=(0.999, 1.001))[0],
    )
    assert (spurious.spurious, true.spurious) == (True, False)
    assert [spurious.points[0, 0], spurious.multipliers[0], true.multipliers[0]] == pytest.approx(
        [0.91474061515, 0.77553562131, 0.99204827333]
    )


def test_the_two_cycle_of_adam():
    [orbit] = periodic_orbits(Training(Loss("w^2/2"), Adam()), 2, 0.001, box=(-1e-3, 1e-3))
    assert abs(orbit.points).ravel() == pytest.approx([2.630578947368421e-05] * 2, rel=1e-9)
    # The two of the bias corrections are β₂² and β₁².
    assert abs(orbit.multipliers) == pytest.approx(
        [1.1012740706, 1.1012740706, 0.999**2, 0.9**2, 0.66653838908], rel=1e-7
    )


def test_the_cascade_gives_feigenbaums_constant():
    result = continuation(WELL, [1], (0.5, 1.4), max_period=128)
    assert result.flips[:2] == pytest.approx([1, 5**0.5 - 1], abs=1e-11)
    assert result.feigenbaum_ratios[-1] == pytest.approx(4.669201609, abs=5e-4)
    assert result.flips[-1] + np.diff(result.flips)[-1] / 3.669201609 == pytest.approx(1.3022834627, rel=1e-8)
    assert {found.onset for found in result.bifurcations} == {"soft"}
    superstable = [0.5, 1.1213203436, 1.2629896545, 1.2938433135, 1.3004747022]
    runs = classify(WELL, [0.9], superstable, steps=2000)
    assert runs.period.tolist() == [1, 2, 4, 8, 16] and (runs.exponent[1:] * runs.period[1:] < -12).all()


@pytest.mark.parametrize(
    ("training", "start", "name", "ends", "event", "value", "onset"),
    [
        (FAMILY, [0], "mu", (-1, 1), "pitchfork", 0, ""),
        (Training(Loss("w^3/3 - mu*w", ["w"]), Euler()), [1], "mu", (1, -1), "fold", 0, ""),
        (Training(DOUBLE_WELL, TwoGradient(0.6)), [1], "dt", (0.1, 1), "Neimark-Sacker", 1 / 1.2, ""),
        (Training(Loss("w^2/2 + w^4"), Euler()), [0], "dt", (1, 3), "flip", 2, "hard"),
        (Training(Loss("log(cosh(w))"), Momentum(0.5)), [0], "dt", (1, 3.2), "flip", 3, "soft"),
        (Training(Loss("w^2/2"), Euler()), [0], "dt", (1, 3), "flip", 2, "degenerate"),
    ],
    ids=str,
)
def test_bifurcations(training, start, name, ends, event, value, onset):
    found = continuation(training, start, ends, name, dt=0.1).bifurcations[0]
    assert (found.event, found.value, found.onset) == (event, pytest.approx(value, abs=1e-9), onset)
    if onset in ("soft", "hard"):
        assert (abs(simulate(training, [1e-3], 1.001 * value, steps=40_000).weights[0]) < 0.2) == (onset == "soft")


def test_a_cycle_can_be_continued():
    [orbit] = periodic_orbits(WELL, 2, 1.1, box=(0, 1.5))
    assert continuation(WELL, orbit, (1.1, 1.25), max_period=2).flips == pytest.approx([5**0.5 - 1])


def test_an_orbit_diagram():
    result = orbit_diagram(WELL, [0.3], [0.5, 1.1, 1.9, 2.1])
    middles = (result.edges[1:] + result.edges[:-1]) / 2
    assert middles[result.density[:, 1] > 0] == pytest.approx([0.81455, 1.11606], abs=0.005)
    assert result.density.sum(axis=0) == pytest.approx([1, 1, 1, 0], abs=0.02)
    assert result.bounds == (1,)
    assert result.exponents[1] == pytest.approx(np.log(0.18) / 2)
    assert orbit_diagram(FAMILY, [0.3], [1, 3], "mu", dt=0.5).bounds == (2,)


def test_eulers_modified_loss():
    a, b = PRODUCT.weights
    result = modified_flow(Training(PRODUCT, Euler()), start=[2, 1])
    assert equal(result.loss, (a * b - 1) ** 2 * (sympy.S.Half + dt * (a**2 + b**2) / 4))
    assert np.log2(result.errors[-2] / result.errors[-1]) == pytest.approx([1, 2], abs=0.02)
    assert equal(modified_flow(Training(PRODUCT, BackwardEuler())).loss, result.loss.subs(dt, -dt))
    with pytest.raises(ValueError, match="one-step"):
        modified_flow(Training(XOR, Momentum()))


@pytest.mark.parametrize("method", [Euler(), Heun(), ImplicitMidpoint(), RK4()], ids=str)
def test_the_second_order_flow_matches_a_step_to_third_order(method):
    from scipy.integrate import solve_ivp

    flow = sympy.lambdify([PRODUCT.weights, dt], list(modified_flow(Training(PRODUCT, method), 2).flow))
    errors = []
    for size in (0.01, 0.005):
        true = solve_ivp(lambda _, w, h=size: flow(w, h), (0, size), [2, 1], "DOP853", rtol=1e-13, atol=1e-15).y[:, -1]
        errors.append(abs(simulate(Training(PRODUCT, method), [2, 1], size, steps=1).weights - true).max())
    assert np.log2(errors[0] / errors[1]) > 3.8


def test_a_large_sweep_of_xor():
    result = classify(Training(XOR, Euler()), starts(300), 0.1, steps=4000)
    assert set(result.counts) <= {"converged", "escaping", "undecided"}
    assert (result.kind[result.outcome == "converged"] == "minimum").all()
    assert result.loss[result.outcome == "escaping"].min() > 0.24
