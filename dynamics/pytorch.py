"""A PyTorch model as a loss, and a `torch.optim` optimizer as a method. It needs the optional PyTorch."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dynamics.curvature.threshold import LocalThreshold, local_threshold
from dynamics.training import Training
from integrators import Adagrad, Adam, AdamW, Euler, Method, Momentum, Nesterov, RMSprop
from integrators.optimizers.preconditioned import Moments, Squares, Sums
from symbolic import Loss
from symbolic.networks.pytorch import TorchObjective, flat, torch

_SETTINGS = {
    "Adagrad": (Adagrad, ("lr_decay", "weight_decay", "initial_accumulator_value", "eps")),
    "RMSprop": (RMSprop, ("alpha", "eps", "weight_decay", "momentum", "centered")),
    "Adam": (Adam, ("betas", "eps", "weight_decay", "amsgrad")),
    "AdamW": (AdamW, ("betas", "eps", "weight_decay", "amsgrad")),
}


class Optimizer(NamedTuple):
    method: Method
    dt: float


def from_torch(model: Any, criterion: Any, data: Any) -> Loss:
    """The loss in the model's trainable parameters. `data` is `(inputs, targets)`, or a DataLoader of such pairs.

    It works on a float64 copy on the model's device, so the model itself is never touched. Give `None` as the
    weights or the start to mean the model's own.
    """
    return Loss(TorchObjective(model, criterion, data))


def read_optimizer(optimizer: Any) -> Optimizer:
    """The same rule as one of ours, and its learning rate."""

    def plain(value: Any) -> Any:
        return (
            tuple(map(plain, value))
            if isinstance(value, tuple | list)
            else value.item()
            if torch.is_tensor(value)
            else value
        )

    name = type(optimizer).__name__
    if name not in ("SGD", *_SETTINGS) or type(optimizer) is not getattr(torch.optim, name):
        raise ValueError(
            f"{name} is not an optimizer that is read; use SGD, {', '.join(_SETTINGS)}, or write it as a method."
        )
    first, *others = ({key: plain(group[key]) for key in optimizer.defaults} for group in optimizer.param_groups)
    if differing := [key for key in first if any(other[key] != first[key] for other in others)]:
        raise ValueError(
            f"The optimizer's parameter groups differ in {differing[0]}; check each with its own optimizer."
        )
    if first.get("maximize"):
        raise ValueError("The optimizer has maximize=True; negate the criterion, and minimise.")
    if name != "SGD":
        kind, keys = _SETTINGS["AdamW" if first.get("decoupled_weight_decay") else name]
        return Optimizer(kind(**{key: first[key] for key in keys}), first["lr"])
    momentum, decay = first["momentum"], first["weight_decay"]
    if first["nesterov"]:
        return Optimizer(Nesterov(momentum, decay), first["lr"])
    return Optimizer(Momentum(momentum, first["dampening"], decay) if momentum or decay else Euler(), first["lr"])


def check_learning_rate(model: Any, criterion: Any, data: Any, optimizer: Any, *, tol: float = 1e-4) -> LocalThreshold:
    """Is the learning rate stable here, and what is the limit? Neither the model nor the optimizer is changed."""
    method, dt = read_optimizer(optimizer)
    trained = {id(parameter) for group in optimizer.param_groups for parameter in group["params"]}
    objective = TorchObjective(model, criterion, data, only=trained)
    parameters = [parameter for name, parameter in model.named_parameters() if name in objective.shapes]
    result = local_threshold(
        Training(Loss(objective), method), dt=dt, state=_state(optimizer, method, parameters), tol=tol
    )
    return replace(result, notes=(*result.notes, *objective.notes))


def _state(optimizer: Any, method: Method, parameters: list[Any]) -> Any:
    """What the method's divisor needs, or None before the first step."""
    states = [optimizer.state.get(parameter, {}) for parameter in parameters]
    steps = max((float(state.get("step", 0)) for state in states), default=0)

    def joined(key: str) -> Any:  # a parameter that has had no gradient has no state
        return flat(
            state.get(key, torch.zeros_like(parameter)) for state, parameter in zip(states, parameters, strict=True)
        )

    if steps and isinstance(method, Adam):
        corrections = 1 - np.array(method.betas) ** steps
        return Moments(None, joined("exp_avg_sq"), corrections[0], corrections[1], joined("max_exp_avg_sq"))
    if steps and isinstance(method, RMSprop):
        return Squares(joined("square_avg"), joined("grad_avg"), None)
    return Sums(joined("sum"), steps) if steps and isinstance(method, Adagrad) else None
