"""A loss together with the way it is trained."""

import dataclasses
import json
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import sympy

from dynamics.batches import Batches
from dynamics.fields.equations import Equations, stage_equations
from dynamics.results import Settings
from integrators.contract import Method, label
from integrators.runge_kutta.tableau import Tableau
from symbolic import Loss
from symbolic.formulas.names import alphabetical, name_of, symbols_by_name


@dataclass(frozen=True, repr=False)
class Training:
    """The map that `method` makes of the loss's flow. `batches` picks each step's rows; None takes all."""

    loss: Loss
    method: Method
    batches: Batches | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.loss, Loss):
            raise ValueError(f"{self.loss!r} is not a loss; give Loss(formula) or network.loss(data).")
        if isinstance(self.method, type) or not all(hasattr(self.method, name) for name in ("init", "step")):
            raise ValueError(f"{self.method!r} is not a method; give an instance, such as Euler().")
        if not isinstance(self.batches, Batches | None):
            raise ValueError(f"{self.batches!r} is no order of samples; give Cyclic(), Random() or Shuffled().")
        self.loss.refuse_clash(self.hyperparameters, f"a setting of {label(self.method)}")
        self.loss.refuse_clash([sympy.Symbol("dt")], "the step size")
        if "dt" in map(name_of, self.parameters):
            raise ValueError("dt names both a parameter and the step size; rename the parameter.")
        if self.batches and getattr(self.method, "adaptive", False):
            raise ValueError(
                f"{label(self.method)} follows the flow of the whole loss; use the full batch, or a fixed step."
            )
        if self.batches:
            self.batches.check(self.loss)

    @cached_property
    def hyperparameters(self) -> tuple[sympy.Symbol, ...]:
        """The symbols among the method's settings."""
        return alphabetical(symbols_by_name(_expressions(self.method)).values())

    @cached_property
    def parameters(self) -> tuple[sympy.Symbol, ...]:
        """Those of the loss and of the method. One name is one parameter."""
        if not self.hyperparameters:
            return self.loss.parameters
        return alphabetical(symbols_by_name(self.hyperparameters, self.loss.parameters).values())

    @cached_property
    def batched_loss(self) -> Loss:
        """The loss with its rows in the order in which batches count them."""
        return self.batches.arranged(self.loss) if self.batches else self.loss

    @cached_property
    def equations(self) -> Equations:
        """One step as stage equations, weight by weight, the method's state included."""
        return stage_equations(self.method, self.parameters, self.loss, batched=self.batches is not None)

    @cached_property
    def rule(self) -> Equations:
        """One step for the whole vector w, with f for the rate -∇U."""
        return stage_equations(self.method, self.parameters)

    def settings(self, **more: Any) -> Settings:
        """A plain record of this training and of the arguments of an analysis."""
        described = {
            "loss": str(self.loss.objective),
            "method": label(self.method),
            "batches": self.batches and str(self.batches),
        }
        return described | json.loads(json.dumps(more, default=float))  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return f"Training({self.loss}, {label(self.method)}{f', {self.batches}' if self.batches else ''})"


def _expressions(setting: Any) -> Iterator[sympy.Expr]:
    if isinstance(setting, sympy.Basic):
        if not setting.is_Number:
            yield setting
    elif isinstance(setting, tuple | list):
        for item in setting:
            yield from _expressions(item)
    elif hasattr(setting, "step") or isinstance(setting, Tableau):
        yield from _expressions(list(getattr(setting, "__dict__", {}).values()))


def identity(method: Any) -> tuple[Any, ...]:
    """What compiled code and derived bounds are kept under. It follows the settings of a mutable method."""
    settings = getattr(method, "__dict__", {})
    if dataclasses.is_dataclass(method):  # leaves out cached properties
        own = {setting.name for setting in dataclasses.fields(method)}
        settings = {name: value for name, value in settings.items() if name in own or not hasattr(type(method), name)}
    return type(method), tuple((name, _key(value)) for name, value in settings.items())


def _key(setting: Any) -> Hashable:
    return (
        identity(setting) if hasattr(setting, "step") else setting if isinstance(setting, Hashable) else repr(setting)
    )
