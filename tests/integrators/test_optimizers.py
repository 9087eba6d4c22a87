import numpy as np
import pytest
import sympy

from dynamics import Training, dt, simulate, stability, sweep
from integrators import Adagrad, Adam, AdamW, Euler, Momentum, Nesterov, RMSprop, TwoGradient, schedules
from symbolic import Loss
from tests.problems import AND, XOR, assert_is_the_bound, equal, starts

beta, lam, z = sympy.symbols("beta lam z")
BOWL = Loss("w^2/2")


@pytest.mark.parametrize(
    ("method", "name", "settings"),
    [
        (Momentum(), "SGD", {"momentum": 0.9}),
        (Nesterov(), "SGD", {"momentum": 0.9, "nesterov": True}),
        *[
            (kind(**settings), "SGD" if kind is Momentum else kind.__name__, settings)
            for kind, settings in [
                (Momentum, {"momentum": 0.7, "dampening": 0.2, "weight_decay": 0.1}),
                (Adagrad, {}),
                (Adagrad, {"lr_decay": 0.1, "weight_decay": 0.1, "initial_accumulator_value": 0.2}),
                (RMSprop, {}),
                (RMSprop, {"alpha": 0.9, "momentum": 0.5, "centered": True, "weight_decay": 0.1}),
                (Adam, {}),
                (Adam, {"betas": (0.8, 0.9), "eps": 1e-3, "weight_decay": 0.1, "amsgrad": True}),
                (AdamW, {}),
            ]
        ],
    ],
    ids=str,
)
def test_equal_to_torch_optim_step_by_step(method, name, settings):
    torch = pytest.importorskip("torch")
    [start] = starts(1)
    w = torch.tensor(start, requires_grad=True)
    optimizer, path = getattr(torch.optim, name)([w], lr=0.01, **settings), [start]
    for _ in range(60):
        w.grad = torch.tensor(XOR.gradient(path[-1]))
        optimizer.step()
        path.append(w.detach().numpy().copy())
    assert simulate(Training(XOR, method), start, 0.01, steps=60).path == pytest.approx(
        np.array(path), abs=1e-12, rel=0
    )


def test_bounds_are_symbolic_in_the_hyperparameters():
    def at(method):
        return stability(Training(Loss(lam * z**2 / 2, [z]), method), [0])

    assert equal(at(Momentum(beta)).max_dt, (2 + 2 * beta) / lam)
    assert at(Momentum(beta)).valid_if == (beta > -1) & (beta < 1) & (lam > 0)
    assert equal(at(Nesterov(beta)).max_dt, (2 + 2 * beta) / ((1 + 2 * beta) * lam))
    assert equal(at(Adam((beta, 0.999))).max_dt, 2 * (1 + beta) / ((1 - beta) * lam * 10**8))
    assert equal(at(Adam((beta, 0.999))).frozen_max_dt, (2 + 2 * beta) / (1 - beta))
    assert at(Adam()).frozen_max_dt == 38
    assert at(RMSprop()).frozen_max_dt == 2


def test_characteristic_polynomials():
    assert equal(stability(Training(BOWL, TwoGradient(beta)), [0]).polynomials[0], dt * beta + z**2 - z * (1 - dt))
    assert equal(stability(Training(BOWL, Momentum(beta)), [0]).polynomials[0], beta + z**2 - z * (-dt + beta + 1))


@pytest.mark.parametrize(
    ("eta", "bound"), [("-2", 0), ("-1", 0), ("-1/3", "3/2"), ("0", 2), ("1/3", 3), ("1/2", 2), ("4", "1/4")]
)
def test_the_two_gradient_bound_has_two_branches(eta, bound):
    assert stability(Training(BOWL, TwoGradient(beta)), [0]).max_dt.subs(beta, sympy.Rational(eta)) == sympy.Rational(
        bound
    )
    assert (stability(Training(BOWL, TwoGradient(sympy.Rational(eta))), [0]).max_dt or 0) == sympy.Rational(bound)


@pytest.mark.parametrize(
    ("method", "crossing"),
    [
        (Momentum(), "through -1"),
        (Momentum(0.5, dampening=0.3), "through -1"),
        (Nesterov(), "through -1"),
        (TwoGradient(0.2), "through -1"),
        (TwoGradient(0.6), "as a complex pair"),
        (Adam(eps=0.1), "through -1"),
        (RMSprop(eps=0.1), "through -1"),
        (Adagrad(eps=0.1), "through -1"),
    ],
    ids=str,
)
def test_runs_on_each_side_of_the_bound(method, crossing):
    training = Training(AND, method)
    result = stability(training, [0.5, 0.5, -0.5])
    assert result.crossing == crossing
    assert_is_the_bound(training, result.point, result.max_dt, nudge=1e-8)


def test_the_stable_range_of_a_hyperparameter():
    result = stability(Training(BOWL, Momentum(beta)), [0])
    assert result.stable_range("beta", dt=3) == sympy.Interval.open(sympy.S.Half, 1)
    runs = sweep(Training(BOWL, Momentum(beta)), [1], 3, steps=20_000, params={"beta": [0.49, 0.51, 0.99, 1.01]})
    assert runs.outcome.tolist() == ["diverged", "converged", "converged", "diverged"]


def test_the_fastest_step_of_heavy_ball():
    result = stability(Training(Loss("a^2/2 + 9*b^2/2"), Momentum(0.25)), [0, 0])
    assert (result.fastest_dt, result.fastest_rate) == pytest.approx((0.25, 0.5), rel=1e-6)


def test_past_its_strict_bound_adam_hovers():
    class Uncorrected(Adam):  # the published cycle is that of Adam without bias correction
        def init(self, field, w, dt):
            return super().init(field, w, dt)._replace(c1=1.0, c2=1.0)

    run = simulate(Training(BOWL, Uncorrected(betas=(0, 0.999))), [0.01], 0.001, steps=60_000)
    assert abs(run.weights[0]) == pytest.approx(0.00049999, rel=1e-6)
    tail = abs(simulate(Training(BOWL, Adam()), [0.01], 0.001, steps=60_000).path[-10_000:])
    assert 2.630578947368421e-05 < tail.max() < 0.01
    assert "hover" in " ".join(stability(Training(BOWL, Adam()), [0]).notes)


def test_decay_moves_the_resting_point():
    with pytest.raises(ValueError, match="does not rest"):
        stability(Training(AND, AdamW()), [0.5, 0.5, -0.5])
    assert simulate(Training(AND, Momentum(weight_decay=1)), [0, 0, 0], 0.1, steps=2000).outcome == "spurious"
    training = Training(BOWL, AdamW(eps=0.1, weight_decay=0.5))
    assert_is_the_bound(training, [0], stability(training, [0]).max_dt, nudge=1e-8)


@pytest.mark.parametrize(
    "make", [lambda: Momentum("high"), lambda: Adam(betas=(0.9, 1)), lambda: Adam(betas=0.9), lambda: RMSprop(eps=-1)]
)
def test_bad_settings(make):
    with pytest.raises(ValueError, match="give a"):
        make()


K = np.arange(12)


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (schedules.step(0.5, every=3, factor=0.5), 0.5 * 0.5 ** (K // 3)),
        (schedules.linear(0.5, 8, end=0.1), np.interp(K, [0, 8], [0.5, 0.1])),
        (schedules.inverse(0.5, 0.3), 0.5 / (1 + 0.3 * K)),
        (schedules.power(0.5, 0.75), 0.5 / (1 + K) ** 0.75),
        (schedules.exponential(0.5, 0.9), 0.5 * 0.9**K),
        (schedules.cosine(0.5, 8), 0.25 * (1 + np.cos(np.pi * np.minimum(K, 8) / 8))),
        (schedules.warmup(schedules.inverse(0.5), 4), 0.5 / (1 + K) * np.minimum(1, (K + 1) / 4)),
        (1 / (2 + sympy.Symbol("t")), 1 / (2 + K)),
        (lambda step: sympy.Piecewise((0.5, step < 5), (0.1, True)), np.where(K < 5, 0.5, 0.1)),
    ],
)
def test_schedules(schedule, expected):
    run = simulate(Training(BOWL, Euler()), [1], schedule, steps=12)
    assert np.diff(run.times) == pytest.approx(expected, abs=1e-14)
    assert run.path[1:, 0] == pytest.approx(np.cumprod(1 - expected))


def test_a_schedule_can_be_swept_and_must_not_go_negative():
    runs = sweep(Training(BOWL, Euler()), [1], sympy.Symbol("a") - schedules.k / 10, steps=4, params={"a": [0.15, 0.5]})
    assert runs.outcome.tolist() == ["failed", "undecided"]
    assert "negative" in runs.reason[0]
