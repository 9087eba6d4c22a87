import numpy as np
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

from dynamics import Training, simulate
from integrators import RK4, Euler, Momentum
from symbolic import Loss
from symbolic.formulas.reader import read_formula

w = sympy.Symbol("w", real=True)


@pytest.mark.parametrize("name", ["E", "I", "S", "N", "beta", "gamma", "lambda", "λ", "e"])
def test_sympys_reserved_names_are_ordinary_parameters(name):
    loss = Loss(f"{name}*w^2", weights=["w"])
    assert [str(x) for x in loss.parameters] == [name]
    assert loss.gradient([2], {name: 3}) == pytest.approx([12])


def test_a_greek_letter_and_its_spelling_are_one_name():
    loss = Loss("μ*w^2 + mu*w", weights=["w"])
    assert len(loss.parameters) == 1
    assert loss.value([2], {"mu": 1}) == 6


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-w^2", -(w**2)),
        ("2^3^2*w", 512 * w),
        ("w**-2", w**-2),
        ("0.9*w + 1e-3", sympy.Rational(9, 10) * w + sympy.Rational(1, 1000)),
        ("1/2/w", 1 / (2 * w)),
        ("(w² − 1)·π", (w**2 - 1) * sympy.pi),
        ("Max(0, w) + ln(w)", sympy.Max(0, w) + sympy.log(w)),
    ],
)
def test_reads_what_people_type(text, expected):
    assert read_formula(text) == expected


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("print(7)", "character 1"),
        ("w.real", "character 2"),
        ("w == 1", "character 3"),
        ("__import__('os')", "character 1"),
        ("2w", "character 2"),
        ("(w", "its end"),
        ("w)", "character 2"),
        ("", "its end"),
        ("w/0", "character 2"),
        ("sqrt(-1)*w", "character 1"),
        ("tanh(w, 1)", "character 1"),
        ("e^w", "character 2"),
    ],
)
def test_refuses_what_is_no_formula_and_names_the_place(text, place):
    with pytest.raises(ValueError, match=place):
        Loss(text)


@pytest.mark.parametrize(
    "text",
    [
        "9^9^9^9",
        "(" * 10_000 + "w" + ")" * 10_000,
        "(" * 99 + "w" + ")" * 99,
        "1e999999999",
        "(w^999)^999",
        "exp(exp(999))",
        "-" * 999 + "w",
    ],
    ids=lambda text: text[:12],
)
def test_refuses_what_would_hang(text):
    with pytest.raises(ValueError, match="limit"):
        Loss(text)


def test_a_plain_symbol_and_a_real_one_are_one_weight():
    plain = sympy.Symbol("w")
    loss = Loss(plain * w, weights=[plain])
    assert loss.parameters == ()
    assert loss.flow[0] == -2 * plain


def test_weights_named_like_temporaries_work_and_dt_is_refused():
    training = Training(Loss("x0^2/2 + k1^2/2 + z1^2/2"), RK4())
    assert simulate(training, [1, 1, 1], 0.01, time=1).weights == pytest.approx([np.exp(-1)] * 3)
    assert len({equation.lhs for equation in training.equations} - set(training.loss.weights)) == len(
        training.equations
    )
    with pytest.raises(ValueError, match="dt names both"):
        Training(Loss("dt^2"), Euler())
    with pytest.raises(ValueError, match="w names both"):
        Training(Loss("w^2"), Momentum(w))


def test_hessian_beside_a_kink():
    loss = Loss("(max(0, w) - 1)^2/2")
    assert loss.hvp([2], [1]) == [1]
    assert loss.hessian.subs(w, 2)[0] == 1
    assert loss.gradient([0]) == [0]


@pytest.mark.parametrize(
    ("text", "at", "value", "slope"),
    [
        ("logistic(w)", -800, 0, 0),
        ("1/(1 + exp(-w))", -800, 0, 0),
        ("exp(w)/(1 + exp(w))", 800, 1, 0),
        ("softplus(w)", 800, 800, 1),
        ("-log(1 - logistic(w))", 37, 37, 1),
        ("-log(1 - 1/(1 + exp(-w)))", 800, 800, 1),
        ("log(exp(w) + exp(-w) + 2)", -800, 800, -1),
        ("log(cosh(w))", 800, 800 - np.log(2), 1),
        ("exp(w) - 1", 1e-20, 1e-20, 1),
    ],
)
def test_no_overflow_or_cancellation(text, at, value, slope):
    assert Loss(text).value([at]) == pytest.approx(value, rel=1e-15, abs=1e-300)
    assert Loss(text).gradient([at]) == pytest.approx([slope], rel=1e-15, abs=1e-300)


def test_an_integer_start_does_not_wrap_around():
    assert Loss("w^4").value(np.array([100_000])) == 1e20


def test_constant_entries_broadcast():
    points = np.arange(12.0).reshape(3, 2, 2)
    hessians = Loss("a^4 + b^2").hessian_at(points)
    assert hessians[..., 0, 0] == pytest.approx(12 * points[..., 0] ** 2)
    assert (hessians[..., 1, 1] == 2).all()


def test_weights_are_in_alphabetical_order():
    assert [str(x) for x in Loss("w10 + w2 + B + a").weights] == ["a", "B", "w2", "w10"]


def test_subs_sets_parameters_and_freezes_weights():
    loss = Loss("(a*b - s)^2", weights="a, b")
    assert loss.subs({"s": 0.5, "b": 2}).value([1]) == 2.25
    with pytest.raises(ValueError, match="no parameter named 'mu'"):
        loss.subs({"mu": 1})
    with pytest.raises(ValueError, match="needs a number for s"):
        loss.value([1, 1])


def test_piecewise_expressions():
    huber = Loss(sympy.Piecewise((w**2 / 2, abs(w) <= 1), (abs(w) - 0.5, True)))
    assert huber.gradient([[-3], [0.5]]).ravel().tolist() == [-1, 0.5]
    assert simulate(Training(huber, Euler()), [3], 1, steps=3).path.ravel().tolist() == [3, 2, 1, 0]


formulas = st.recursive(
    st.sampled_from(["a", "b", "0.3", "2"]),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from("+-*"), inner)
        | st.builds(
            str.format,
            st.sampled_from(
                [
                    "tanh({})",
                    "softplus({})",
                    "logistic({})",
                    "atan({})",
                    "log(1 + {}^2)",
                    "exp(-{}^2)",
                    "sin({})",
                    "sqrt(2 + {}^2)",
                    "log(2*exp({}) + 3)",
                ]
            ),
            inner,
        )
    ),
    max_leaves=6,
)


@given(formulas)
def test_every_reading_agrees_with_sympy_on_random_formulas(text):
    loss, point = Loss(text + " + a*b", weights=["a", "b"]), [0.7, -0.4]
    at = dict(zip(loss.weights, point, strict=True))
    gradient = [float(loss.expr.diff(x).subs(at)) for x in loss.weights]
    assert loss.value(point) == pytest.approx(float(loss.expr.subs(at)))
    assert loss.gradient(point) == pytest.approx(gradient)
    assert loss.hessian_at(point) == pytest.approx(np.array(sympy.hessian(loss.expr, loss.weights).subs(at), float))
    assert simulate(Training(loss, Euler()), point, 1, steps=1).weights == pytest.approx(np.subtract(point, gradient))
