"""From the options as typed to a study."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import sympy

from dynamics.batches import Batches, Cyclic, Random, Shuffled
from dynamics.cli.methods import read_method, split
from dynamics.cli.options import Problem
from dynamics.report.study import Study
from symbolic import L1, L2, Dataset, Loss, Network, activation, gate, logistic, softplus
from symbolic.formulas.names import alphabetical, by_name, name_of, substitute
from symbolic.formulas.numbers import Floats, exact, floats, whole
from symbolic.loss import weight_array
from symbolic.networks.activations import ACTIVATIONS
from symbolic.networks.elementwise import keyword

_NETWORK = ("hidden", "activation", "output_activation", "tau", "no_bias", "cost", "l1", "l2")
_OWN_OPTIONS = {
    "gate": ("inputs", "encoding", "targets", *_NETWORK),
    "data": ("target", "columns", "drop", "sheet", "classes", "standardize", *_NETWORK),
    "loss": ("weights",),
}
_ORDERS: dict[str, type[Batches]] = {"cyclic": Cyclic, "random": Random, "shuffled": Shuffled}
MAX_STARTS = 1_000_000


def values(text: str) -> list[sympy.Expr]:
    """Such as `1/2, -0.5` or `(1, 2)`."""
    parts = split(text.strip().strip("[]"))
    if len(parts) == 1 and parts[0][0] + parts[0][-1] == "()" and len(split(parts[0][1:-1])) > 1:
        parts = split(parts[0][1:-1])
    return [exact(part) for part in parts]


def numbers(text: str, flag: str) -> Floats:
    return floats(values(text), flag)


def read_axis(text: str, count: int) -> tuple[str, Floats]:
    """Such as `dt=0.5:2`, or `dt=0.01:10:log`."""
    if not text:
        raise ValueError("This needs something to vary; give it as in --over dt=0.5:2.")
    name, _, limits = text.partition("=")
    parts = [part.strip() for part in limits.split(":")]
    ends = numbers(",".join(parts[:2]), "--over")
    if len(ends) != 2 or parts[2:] not in ([], ["log"]) or (parts[2:] and ends.min() <= 0):
        raise ValueError(f"Cannot read --over {text!r}; write it as dt=0.5:2, or with positive ends as dt=0.01:10:log.")
    if whole(count, "--values", least=2) > MAX_STARTS:
        raise ValueError(f"--values is past the limit of {MAX_STARTS:,}; ask for fewer.")
    return name_of(name.strip()), (np.geomspace if parts[2:] else np.linspace)(ends[0], ends[1], count)


def read_study(
    problem: Problem, methods: Sequence[str] = ("euler",), starts: int = 1, varied: Sequence[str] = ()
) -> Study:
    """`methods` are those used when none is named. A formula's symbol that is `varied` is a parameter."""
    source = _source(problem)
    params, used = read_params(problem.param or []), set[str]()
    chosen = [read_method(part, params, used) for text in problem.method or methods for part in split(text) or [text]]
    network, loss = (None, _formula(problem, [*params, *varied])) if source == "loss" else _network_loss(problem)
    dt = None if problem.dt is None else exact(problem.dt)
    used |= {x.name for x in (*loss.parameters, *(dt.free_symbols if dt is not None else ()))}
    by_name(params, map(sympy.Symbol, sorted(used)))
    loss = loss.subs({x: params[name_of(x)] for x in loss.parameters if name_of(x) in params})
    if dt is not None and (dt := substitute(dt, params)).is_number:
        if not dt > 0:
            raise ValueError(f"--dt is {problem.dt}; give a positive number.")
        dt = float(dt)
    box = [numbers(text, "--box") for text in problem.box or ()]
    seed = whole(problem.seed, "--seed", least=0)
    return Study(
        loss,
        chosen,
        _starts(problem, loss, network, starts),
        _batches(problem),
        dt,
        problem.time,
        box or None,
        seed,
        from_table=source == "data",
    )


def _source(problem: Problem) -> str:
    given = [name for name in _OWN_OPTIONS if getattr(problem, name) is not None]
    if len(given) != 1:
        raise ValueError("There must be one thing to train; give just one of --gate, --data and --loss.")
    for name in sorted({name for names in _OWN_OPTIONS.values() for name in names} - set(_OWN_OPTIONS[given[0]])):
        if getattr(problem, name) not in (None, False, []):
            raise ValueError(f"--{name.replace('_', '-')} has no meaning with --{given[0]}; leave it out.")
    return given[0]


def read_params(texts: Sequence[str]) -> dict[str, sympy.Expr]:
    params = {}
    for text in (part for given in texts for part in split(given)):
        name, _, value = (part.strip() for part in text.partition("="))
        if not (name and value and exact(value).is_number) or name_of(name) in params:
            raise ValueError(f"Cannot use --param {text!r}; set each name once, to a number, as in --param mu=0.5.")
        params[name_of(name)] = exact(value)
    return params


def _formula(problem: Problem, params: Sequence[str]) -> Loss:
    expression = exact(problem.loss)
    if problem.weights is None:
        return Loss(expression, [x for x in alphabetical(expression.free_symbols) if name_of(x) not in params])
    loss = Loss(expression, problem.weights)
    if absent := [w for w in loss.weights if not loss.expr.has(w)]:
        raise ValueError(f"The formula has no {absent[0]}; list only its own symbols in --weights.")
    return loss


def _dataset(problem: Problem) -> Dataset:
    if problem.data is not None:
        if not problem.target:
            raise ValueError("--data needs to know which column to predict; name it with --target.")
        inputs, drop = None if problem.columns is None else split(problem.columns), split(problem.drop or "")
        data = Dataset.read(
            problem.data, problem.target, inputs, drop=drop, classes=problem.classes, sheet=problem.sheet
        )
        return data.standardized() if problem.standardize else data
    probabilities = "0,1" if "entropy" in (problem.cost or "").lower() else None
    targets = problem.targets or probabilities
    return gate(problem.gate or "", problem.inputs, values(problem.encoding or "-1,1"), targets and values(targets))


def _network_loss(problem: Problem) -> tuple[Network, Loss]:
    data = _dataset(problem)
    hidden = [whole(size, "Each size in --hidden") for size in numbers(problem.hidden or "", "--hidden").tolist()]
    if problem.activation and not hidden:
        raise ValueError(
            "--activation is for hidden layers and there are none; add --hidden, or use --output-activation."
        )
    layers = [activation(problem.activation or "tanh")] * len(hidden) + [
        activation(problem.output_activation or "identity")
    ]
    if problem.tau is not None:
        relaxed = {ACTIVATIONS["logistic"]: logistic(problem.tau), ACTIVATIONS["softplus"]: softplus(problem.tau)}
        if not relaxed.keys() & layers:
            raise ValueError("--tau is for logistic and softplus, and neither is used; leave it out.")
        layers = [relaxed.get(layer, layer) for layer in layers]
    network = Network([data.inputs.shape[1], *hidden, data.targets.shape[1]], layers, not problem.no_bias)
    penalties = [kind(text) for kind, text in ((L1, problem.l1), (L2, problem.l2)) if text is not None]
    return network, network.loss(
        data, problem.cost or "half_squared_error", sum(penalties[1:], penalties[0]) if penalties else None
    )


def _batches(problem: Problem) -> Batches | None:
    if problem.batches is None and problem.batch_size is None:
        return None
    order = _ORDERS.get(keyword(problem.batches or ""))
    if order is None:
        raise ValueError(f"Batches need an order; give --batches as one of {', '.join(_ORDERS)}.")
    return order(1 if problem.batch_size is None else problem.batch_size)


def _starts(problem: Problem, loss: Loss, network: Network | None, count: int) -> Any:
    """Standard normal, except that a network with hidden layers on a table starts as Glorot's."""
    if problem.start is not None:
        return weight_array(numbers(problem.start, "--start"), loss.size, "--start")[None]
    if whole(count, "--starts") > MAX_STARTS:
        raise ValueError(f"--starts is past the limit of {MAX_STARTS:,}; ask for fewer.")
    seed = whole(problem.seed, "--seed", least=0)
    if network:
        return network.initial_weights(
            "glorot" if problem.data and problem.hidden else "normal", seed=seed, count=count
        )
    draws = np.random.default_rng(seed).normal(size=(count + 64 * loss.is_partial, loss.size))
    if loss.parameters or not loss.is_partial:
        return draws[:count]
    # A start where the loss is undefined, or beside a pole, would call for a useless step.
    stiffness = np.where(np.isfinite(loss.value(draws)), abs(loss.eigenvalues_at(draws)).max(axis=1), np.nan)
    usual = np.quantile(stiffness[np.isfinite(stiffness)], 0.25) if np.isfinite(stiffness).any() else 0
    return draws[np.lexsort((~(stiffness <= 30 * usual) * (count == 1), np.isnan(stiffness)))][:count]
