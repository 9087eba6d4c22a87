import numpy as np
import pytest
import sympy

from dynamics import Training, simulate
from integrators import Euler
from symbolic import L1, L2, Dataset, Network, activation, gate, logistic, softplus, typeset
from symbolic.derivation import Column, Kronecker, Mean
from symbolic.networks.activations import ACTIVATIONS
from tests.problems import XOR, starts

r, tau = sympy.symbols("r tau", real=True)
ROWS = Dataset(starts(5, 2, seed=1), abs(starts(5, 2, seed=2)) / 3)


def torch_activations(torch):
    f = torch.nn.functional
    return {
        "identity": lambda x: x,
        "tanh": torch.tanh,
        "logistic": torch.sigmoid,
        "softplus": f.softplus,
        "relu": f.relu,
        "leaky_relu": f.leaky_relu,
        "elu": f.elu,
        "gelu": f.gelu,
        "clamp": lambda x: x.clamp(-1, 1),
        "arctan": torch.atan,
        "softsign": f.softsign,
        "sin": torch.sin,
        "gaussian": lambda x: torch.exp(-x * x),
        "softmax": lambda x: x.softmax(-1),
    }


def torch_sums(torch, w, hidden):
    first, second = w[:9].reshape(3, 3), w[9:].reshape(2, 4)
    return hidden(torch.tensor(ROWS.inputs) @ first[:, :2].T + first[:, 2]) @ second[:, :3].T + second[:, 3]


def assert_matches_torch(torch, loss, function):
    [w] = starts(1, loss.size)
    gradient = torch.func.grad(function)(torch.tensor(w)).numpy()
    assert loss.value(w) == pytest.approx(float(function(torch.tensor(w))), rel=1e-13)
    assert loss.gradient(w) == pytest.approx(gradient, abs=1e-13)
    assert loss.hessian_at(w) == pytest.approx(
        torch.autograd.functional.hessian(function, torch.tensor(w)).numpy(), abs=1e-12
    )
    assert simulate(Training(loss, Euler()), w, 1, steps=1).weights == pytest.approx(w - gradient, abs=1e-13)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_match_pytorch(name):
    torch = pytest.importorskip("torch")
    act = torch_activations(torch)[name]
    loss = Network([2, 3, 2], name).loss(ROWS, penalty=L1(0.01) + L2(0.02))
    targets = torch.tensor(ROWS.targets)
    assert_matches_torch(
        torch,
        loss,
        lambda w: ((act(torch_sums(torch, w, act)) - targets) ** 2).sum() / 10 + 0.01 * w.abs().sum() + 0.02 * w @ w,
    )


@pytest.mark.parametrize("name", ["relu", "leaky_relu", "elu", "clamp"])
def test_slopes_at_kinks_are_pytorchs(name):
    torch = pytest.importorskip("torch")
    at = torch.tensor([-1.0, 0.0, 1.0], dtype=torch.float64, requires_grad=True)
    torch_activations(torch)[name](at).sum().backward()
    loss = Network([1, 1], name, bias=False).loss(Dataset([1], [0]), cost=lambda output, target: output)
    assert loss.gradient(at.detach().numpy()[:, None]).ravel() == pytest.approx(at.grad.numpy())


@pytest.mark.parametrize("last", ["logistic", "softmax"])
def test_cross_entropy_matches_pytorch(last):
    torch = pytest.importorskip("torch")
    f, targets = torch.nn.functional, torch.tensor(ROWS.targets)
    cost = f.cross_entropy if last == "softmax" else f.binary_cross_entropy_with_logits
    loss = Network([2, 3, 2], ["tanh", last]).loss(ROWS, "cross_entropy")
    assert_matches_torch(torch, loss, lambda w: cost(torch_sums(torch, w, torch.tanh), targets, reduction="sum") / 5)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_are_stable_far_out(name):
    loss = Network([1, 2], name, bias=False).loss(Dataset([1], [[0, 1]]))
    w = [800, -800]
    assert np.isfinite([loss.value(w), *loss.gradient(w), *loss.hessian_at(w).flat]).all()
    assert simulate(Training(loss, Euler()), w, 1e-3, steps=1).weights == pytest.approx(w - 1e-3 * loss.gradient(w))


@pytest.mark.parametrize(("last", "value"), [("logistic", 1600), ("softmax", 1600)])
def test_cross_entropy_is_stable_far_out(last, value):
    loss = Network([1, 2], last, bias=False).loss(Dataset([1], [[0, 1]]), "cross_entropy")
    assert loss.value([800, -800]) == value
    assert loss.gradient([800, -800]).tolist() == [1, -1]


@pytest.mark.parametrize(
    ("function", "slope"),
    [
        (softplus(tau), 0.3775406687981454),
        (logistic(tau), 0.2350037122015945),
        (activation(1 / (1 + sympy.exp(-r / tau))), 0.11750185610079725),
    ],
)
def test_slopes_with_a_relaxation(function, slope):
    loss = Network([1, 1], function, bias=False).loss(Dataset([1], [0]), cost=lambda output, target: output)
    assert loss.gradient([-1], {"tau": 2}) == pytest.approx([slope], rel=1e-14)


def test_slopes_of_costs_and_penalties():
    one = Dataset([1], [1])
    written = Network([1, 1], bias=False).loss(one, "-target*log(output) - (1 - target)*log(1 - output)")
    assert written.gradient([0.25]) == pytest.approx([-4])
    assert Network([1, 1], "logistic", bias=False).loss(one, "cross_entropy").gradient([-1]) == pytest.approx(
        [-0.7310585786300049]
    )
    for penalty, slope in ((L1(1), -1), (L2("lambda"), -2)):
        loss = Network([1, 1], bias=False).loss(Dataset([0], [0]), penalty=penalty)
        assert loss.gradient([-1], dict.fromkeys(loss.parameters, 1)) == [slope]
    assert Network([1, 1], bias=False).loss(one, "squared_error").hessian[0] == 2


@pytest.mark.parametrize(
    "loss",
    [
        XOR,
        Network([2, 2, 2], [softplus(2), "softmax"], bias=False).loss(ROWS, "cross_entropy", L2(0.1)),
        Network([2, 2, 2], ["gaussian", "softmax"]).loss(ROWS),
    ],
    ids=str,
)
def test_the_derivation_is_the_gradient_of_the_loss(loss):
    at = dict(zip(loss.weights, starts(1, loss.size)[0], strict=True))
    expected = [float(-sympy.diff(loss.expr, w).xreplace(at)) for w in loss.weights]
    derivation, data = loss.derivation, loss.objective.data
    steps = [
        e
        for title, equations in derivation.sections
        if title.startswith(("Forward", "Residual", "Backward"))
        for e in equations
    ]

    def on_row(formula, row):
        known = at | dict(zip(sympy.symbols(f"x1:3 y1:{data.targets.shape[1] + 1}", real=True), row, strict=True))
        for step in steps:
            known[step.lhs] = step.rhs.xreplace(known)
        return formula.xreplace(known)

    def averaged(formula):
        return float(
            formula.replace(Mean, lambda inner: sum(on_row(inner, row) for row in data.table) / len(data)).xreplace(at)
        )

    assert [float(rate.xreplace(at)) for rate in loss.flow] == pytest.approx(expected)
    assert [averaged(e.rhs) for e in derivation["Flow for the batch"]] == pytest.approx(expected)
    assert [averaged(Mean(e.rhs)) for e in derivation["Flow for one sample"]] == pytest.approx(expected)
    assert averaged(derivation["Loss"][0].rhs) == pytest.approx(float(loss.expr.xreplace(at)))
    vectorised = []
    for equation in derivation["Vectorised"]:
        [product] = equation.rhs.atoms(Kronecker)
        for index, entry in enumerate(np.kron(*(column.args for column in product.args))):
            vectorised.append(
                averaged(equation.rhs.xreplace({product: entry}).replace(Column, lambda *xs, i=index: xs[i]))
            )
    assert vectorised == pytest.approx(expected)


def test_weights_go_row_by_row_as_in_the_kronecker_form():
    network = Network([3, 2], bias=False)
    jacobian = network.outputs(np.eye(6), [[2, 3, 5]])[:, 0].T
    assert jacobian.tolist() == [[2, 3, 5, 0, 0, 0], [0, 0, 0, 2, 3, 5]]
    assert [str(w) for w in Network([2, 1]).weights] == ["w1_1_1", "w1_1_2", "b1_1"]
    assert "{w^{(1)}_{2,1}}" in XOR.derivation.latex


def test_initialisations_are_seeded_and_have_their_variance():
    network = Network([200, 100])
    for scheme, variance in (("glorot", 2 / 300), ("he", 2 / 200), ("normal", 1)):
        w = network.initial_weights(scheme, seed=3, scale=2)
        assert (w == network.initial_weights(scheme, seed=3, scale=2)).all()
        assert w.reshape(100, 201)[:, :200].var() == pytest.approx(4 * variance, rel=0.05)
        assert w.reshape(100, 201)[:, 200].any() == (scheme == "normal")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Network([2]), "layers"),
        (lambda: Network([2, 0]), "whole number"),
        (lambda: Network([2, 1], "tnah"), "no activation named"),
        (lambda: Network([2, 2, 1], ["tanh"]), "2 layers but 1"),
        (lambda: Network([2, 1], "softmax"), "always 1"),
        (lambda: Network([3, 1]).loss(gate("and")), "first size 2"),
        (lambda: Network([2, 1]).loss(gate("and", targets=(0, 1)), "cross_entropy"), "logistic or softmax"),
        (lambda: Network([2, 1], "logistic").loss(gate("and"), "cross_entropy"), "from 0 to 1"),
        (lambda: Network([1, 1]).loss(Dataset([sympy.Symbol("b1_1")], [0])), "b1_1 names both"),
        (lambda: Network([400, 400]).loss(Dataset(np.ones((1, 400)), np.ones((1, 400)))).flow, "limit"),
    ],
)
def test_bad_networks_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_output_formulas_agree_with_the_numbers():
    network, w, rows = Network([2, 2, 2], [softplus("tau"), "softmax"]), starts(1, 12)[0], starts(3, 2)
    formulas = network.output_formulas(network.weights, rows).xreplace(dict(zip(network.weights, w, strict=True)))
    [tau] = formulas.free_symbols
    assert np.array(formulas.subs(tau, 2), dtype=float) == pytest.approx(network.outputs(w, rows, {"tau": 2}))
    x = sympy.Symbol("x")
    assert Network([1, 1], "tanh").output_formulas([0.9, 0], [x])[0] == sympy.tanh(9 * x / 10)
    with pytest.raises(ValueError, match="12 weight"):
        network.output_formulas([1], rows)


def test_a_part_of_a_derivation():
    part = XOR.derivation.only("Backward", "Residual")
    assert [title.split()[0] for title, _ in part.sections] == ["Residual:", "Backward", "Backward"]
    assert part["Backward"] == XOR.derivation["Backward"]
    with pytest.raises(ValueError, match="the titles are: Forward pass"):
        XOR.derivation.only("Sideways")


def test_typeset_formulas_use_the_derivations_notation():
    bias, step = XOR.weights[-1], sympy.Symbol("dt")
    shown = typeset(sympy.Eq(sympy.Symbol("w_next"), step), U=(bias, 0.123456789), largest_step=np.eye(1))
    assert shown.latex.splitlines()[1:-1] == [
        r"{w}_{\,\mathrm{next}} &= \Delta t \\",
        r"U &= \left( {b^{(2)}_{1}}, \  0.123457\right) \\",
        r"\text{largest step} &= \left[\begin{matrix}1.0\end{matrix}\right]",
    ]
    assert shown._repr_latex_() == f"$${shown.latex}$$"
    assert repr(typeset(step**2, U=bias, stable=step < 2)) == "Δt^2\nU = b2_1\nstable: Δt < 2"
    assert "0.8664 " in typeset(sympy.Float("0.8664", 4) * step).latex
    assert "partial" not in XOR.derivation.latex
