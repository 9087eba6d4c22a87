"""The objective of a PyTorch model. PyTorch does its arithmetic, so it has only the NumPy reading."""

import copy
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import sympy

from symbolic.formulas.numbers import Floats
from symbolic.readings.duals import Dual, primal
from symbolic.readings.ops import Batch, Ops, Value

try:
    import torch as torch
    from torch.nn.attention import SDPBackend, sdpa_kernel
except ImportError as error:
    raise ImportError("This needs PyTorch; install it with: pip install torch") from error

MAX_BATCHES = 100_000  # a loader that gives more is taken to be endless
_KEPT_ROWS = 20_000  # up to here the gradient's graph is kept between Hessian-vector products


def flat(tensors: Iterable[Any]) -> Floats:
    return torch.cat([tensor.detach().reshape(-1).cpu().double() for tensor in tensors]).numpy()  # type: ignore[no-any-return]


class TorchObjective:
    """The criterion's mean over all the rows. `only` holds the ids of the parameters to train, if not all."""

    formulas: tuple[sympy.Expr, ...] = ()
    symbols: tuple[sympy.Expr, ...] = ()

    @torch.inference_mode(False)  # type: ignore[untyped-decorator]
    def __init__(self, model: Any, criterion: Any, data: Any, only: Container[int] | None = None) -> None:
        if not isinstance(model, torch.nn.Module):
            raise ValueError(f"A {type(model).__name__} is not a model; give a torch.nn.Module.")
        trained = {
            name: p for name, p in model.named_parameters() if p.requires_grad and (only is None or id(p) in only)
        }
        if not trained or any(torch.nn.parameter.is_lazy(p) or p.is_complex() for p in trained.values()):
            raise ValueError(
                "The model has no trainable real parameters yet; unfreeze some, or run it once if it is lazy."
            )
        devices = {parameter.device for parameter in trained.values()}
        if len(devices) > 1 or (device := devices.pop()).type == "mps":
            raise ValueError(
                "The model must lie on one device that has float64; move it to the CPU or to one CUDA device."
            )
        self.device, self.name = device, type(model).__name__
        self.shapes = {name: parameter.shape for name, parameter in trained.items()}
        self.model_weights = flat(trained.values())
        self.size = len(self.model_weights)
        self.model, self.notes = self._deterministic_copy(model)
        self.criterion = (
            copy.deepcopy(criterion).to(device, torch.float64) if isinstance(criterion, torch.nn.Module) else criterion
        )
        with torch.random.fork_rng(
            [device] if device.type == "cuda" else []
        ):  # the user's random numbers stay as they were
            self.batches = self._read(data)
            counts = [self._count(targets) for _, targets in self.batches]
            self.shares = [count / sum(counts) for count in counts]
            self.rows = sum(len(targets) for _, targets in self.batches)
            self._check()

    def _deterministic_copy(self, model: Any) -> tuple[Any, list[str]]:
        """Dropout is off. Batch norm keeps its mode: while training, it uses each batch's own statistics."""
        twin, notes = copy.deepcopy(model).double().requires_grad_(False), dict[str, None]()
        for module in twin.modules():
            if module.training and isinstance(module, torch.nn.modules.batchnorm._NormBase):
                module.track_running_stats, notes["Batch norm uses each batch's own statistics."] = False, None
                module.running_mean = module.running_var = None
                continue
            if module.training and isinstance(module, torch.nn.modules.dropout._DropoutNd) and module.p:
                notes["Dropout is switched off."] = None
            module.training = False
        return twin, list(notes)

    def _read(self, data: Any) -> list[tuple[Any, Any]]:
        def moved(tensor: Any) -> Any:
            tensor = torch.as_tensor(tensor).detach()
            return tensor.to(self.device, torch.float64 if tensor.is_floating_point() else None, copy=True)

        def is_pair(batch: Any) -> bool:
            return (
                isinstance(batch, tuple | list)
                and len(batch) == 2
                and all(isinstance(x, torch.Tensor | np.ndarray) for x in batch)
            )

        data = data.tensors if isinstance(data, torch.utils.data.TensorDataset) else data
        batches: list[tuple[Any, Any]] = []
        for batch in [data] if is_pair(data) or not isinstance(data, Iterable) else data:
            if not is_pair(batch) or not batch[1].ndim or not len(batch[1]) or len(batches) >= MAX_BATCHES:
                raise ValueError(
                    "Cannot read these data; give (inputs, targets), or a finite DataLoader of such pairs."
                )
            batches.append((moved(batch[0]), moved(batch[1])))
        if not batches:
            raise ValueError("The data hold no batch; give at least one row.")
        if getattr(self.criterion, "reduction", "mean") == "sum" and len(batches) > 1:
            raise ValueError(
                "With reduction='sum' the loss depends on the batch's size; use 'mean', or give one batch."
            )
        return batches

    def _count(self, targets: Any) -> float:
        """What the criterion divides a batch's sum by, so that unequal batches get their due."""
        if not hasattr(self.criterion, "ignore_index") or targets.is_floating_point():
            return float(len(targets))
        counted = targets[targets != self.criterion.ignore_index]
        return float(len(counted) if self.criterion.weight is None else self.criterion.weight[counted].sum())

    def _check(self) -> None:
        try:
            with self._tracing(self.model_weights, trainable=False) as (_, losses):
                first = next(losses)
            if first.requires_grad:
                raise ValueError(
                    "The criterion reads trainable parameters itself, as a penalty does, and those cannot be followed; "
                    "use the optimizer's weight_decay, or compute that part in the model's forward."
                )
            if first.ndim:
                raise ValueError("The criterion gives more than one number; use reduction='mean'.")
            with self._tracing(self.model_weights) as (_, losses):
                if not torch.isclose(first, next(losses), rtol=1e-10, atol=0, equal_nan=True):
                    raise ValueError("The model draws random numbers even in eval mode; switch that noise off.")
        except RuntimeError as error:
            raise ValueError(
                f"The model does not run on these data in float64 ({error}); check shapes and casts."
            ) from None

    @contextmanager
    def _tracing(self, w: Floats, trainable: bool = True) -> Iterator[tuple[list[Any], Iterator[Any]]]:
        """The parameters at w, and each batch's part of the loss. Fused kernels have no second derivative."""
        with (
            torch.inference_mode(False),
            torch.enable_grad(),
            sdpa_kernel(SDPBackend.MATH),
            torch.backends.cudnn.flags(enabled=False),
        ):
            parts = torch.tensor(w, device=self.device).split([shape.numel() for shape in self.shapes.values()])
            parameters = {
                name: part.reshape(shape).requires_grad_(trainable)
                for (name, shape), part in zip(self.shapes.items(), parts, strict=True)
            }
            losses = (
                share * self.criterion(torch.func.functional_call(self.model, parameters, (inputs,)), targets)
                for share, (inputs, targets) in zip(self.shares, self.batches, strict=True)
                if share
            )
            yield list(parameters.values()), losses

    def _each(self, function: Callable[..., Any], *points: Floats) -> Any:
        rows = zip(*(x.reshape(-1, self.size) for x in points), strict=True)
        results = np.array([function(*row) for row in rows])
        return results.reshape(points[0].shape[:-1] + results.shape[1:])[()]

    def value(self, ops: Ops, w: Value, batch: Batch | None = None) -> Value:
        def one(w: Floats) -> float:
            with self._tracing(w) as (_, losses):
                return sum(loss.item() for loss in losses)

        return self._each(one, w)

    def gradient(self, ops: Ops, w: Value, batch: Batch | None = None) -> Value:
        def one(w: Floats) -> Any:
            with self._tracing(w) as (parameters, losses):
                return sum(flat(torch.autograd.grad(loss, parameters, materialize_grads=True)) for loss in losses)

        if isinstance(primal(w), Dual):
            raise ValueError("A PyTorch loss has no third derivatives here; use a method that needs no Hessian.")
        if isinstance(w, Dual):
            return Dual(
                self._each(one, w.value), self._each(lambda w, v: self.hessian_operator(w)(v), w.value, w.tangent)
            )
        return self._each(one, w)

    def hessian_operator(self, w: Floats) -> Callable[[Floats], Floats]:
        def graphs() -> Iterator[tuple[list[Any], Any]]:
            with self._tracing(w) as (parameters, losses):
                for loss in losses:
                    slopes = torch.autograd.grad(loss, parameters, create_graph=True, materialize_grads=True)
                    yield parameters, torch.cat([slope.reshape(-1) for slope in slopes])

        kept = list(graphs()) if self.rows <= _KEPT_ROWS else None

        def product(v: Floats) -> Floats:
            direction, total = torch.tensor(v, device=self.device), np.zeros(self.size)
            try:
                for parameters, slope in kept or graphs():
                    if slope.requires_grad:
                        total += flat(
                            torch.autograd.grad(slope, parameters, direction, retain_graph=True, materialize_grads=True)
                        )
            except RuntimeError as error:
                raise ValueError(f"A layer has no second derivative ({error}); replace that layer.") from None
            return total

        return product

    @cached_property
    def weights(self) -> tuple[sympy.Symbol, ...]:
        return tuple(
            sympy.Symbol(f"{name}[{index}]", real=True)
            for name, shape in self.shapes.items()
            for index in range(shape.numel())
        )

    def subs(self, values: Mapping[str, sympy.Expr]) -> "TorchObjective":
        return self

    def __str__(self) -> str:
        return f"PyTorch {self.name}, {self.rows:,} rows"
