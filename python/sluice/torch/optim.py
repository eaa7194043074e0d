"""Optimisers that change only the rows that were used, each in one pass of a fused kernel.

Those are the rows of a sparse gradient, or the rows of a dense one that are not all zero. A row is
a parameter's first axis. States are float32, or float64 for such a parameter, and half-precision
parameters round stochastically.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from .._native import Error
from .._table_functions import update_tables
from ._precision import HALVES, wide_type
from ._updates import as_scalar, at_least_zero, rounding_seeds

__all__ = ["SGD", "Adagrad", "Adam", "RowwiseAdagrad"]

Group = dict[str, Any]

_PYTORCHS_OPTIONS = ("amsgrad", "lr_decay", "maximize", "momentum", "nesterov", "weight_decay")


def _as_matrix(tensor: Tensor) -> Tensor:
    """It is a view if the layout allows that."""
    if tensor.dim() == 2 and (tensor.stride(1) == 1 or tensor.shape[1] == 1):
        return tensor
    return tensor.reshape(len(tensor) if tensor.dim() else 1, -1).contiguous()


def _as_bags(grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Ids, offsets and a gradient for each bag. A bag has one id or none."""
    if grad.is_sparse and grad.sparse_dim() == 1:
        ids, values = grad._indices()[0], grad._values()
        offsets = torch.arange(len(ids) + 1, device=ids.device)
        return ids, offsets, values.reshape(len(ids), math.prod(grad.shape[1:]))
    values = _as_matrix(grad.to_dense())
    is_used = values.any(1)
    return is_used.nonzero()[:, 0], torch.nn.functional.pad(is_used.cumsum(0), (1, 0)), values


class _RowOptimizer(torch.optim.Optimizer):
    _kernel: str
    _state_names: Sequence[str] = ()

    def __init__(
        self, params: Iterable[Any], stochastic_rounding: bool, lr: float, **settings: Any
    ) -> None:
        super().__init__(params, {"lr": lr, "stochastic_rounding": stochastic_rounding, **settings})

    def add_param_group(self, param_group: Group) -> None:
        self._check_group(param_group)
        super().add_param_group(param_group)

    def _check_group(self, group: Group) -> None:
        for name in _PYTORCHS_OPTIONS:
            if group.get(name) and name not in self.defaults:
                raise Error(f"sluice.torch.optim.{type(self).__name__} has no '{name}'")
        self._settings(self.defaults | group, 1)

    def _state_shape(self, param: Tensor) -> torch.Size:
        return param.shape[:1] if self._kernel == "rowwise_adagrad" else param.shape

    def _new_state(self, param: Tensor, group: Group) -> Tensor:
        start = group.get("initial_accumulator_value", 0)
        return param.new_full(self._state_shape(param), start, dtype=wide_type(param.dtype))

    def _settings(self, group: Group, step: int) -> tuple[float, dict[str, Any]]:
        """The rate of this step, and the other arguments of `update_tables`."""
        return at_least_zero("lr", group["lr"]), {}

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = None if closure is None else closure()
        params = ((group, param) for group in self.param_groups for param in group["params"])
        with torch.no_grad():
            for number, (group, param) in enumerate(params):
                if param.grad is not None and param.numel():
                    self._update(param, group, number)
        return loss

    @torch.compiler.disable
    def _update(self, param: Tensor, group: Group, number: int) -> None:
        state = self.state[param]
        if not state:
            state |= {"step": 0} | {k: self._new_state(param, group) for k in self._state_names}
        step = int(state["step"]) + 1
        rate, settings = self._settings(group, step)
        if "betas" in settings:
            settings["betas"] = [as_scalar(each, param) for each in settings["betas"]]
        is_random = param.dtype in HALVES and group["stochastic_rounding"]
        settings["seeds"] = rounding_seeds(step, [(number, 0)], param) if is_random else None
        written = [param, *(state[name] for name in self._state_names)]
        table, *states = views = [_as_matrix(each) for each in written]
        if self._kernel == "rowwise_adagrad":
            states = [states[0][:, 0]]
        ids, offsets, grad = _as_bags(param.grad)
        update_tables(
            ids, [table], offsets, grad, as_scalar(rate, param), self._kernel, states, **settings
        )
        for tensor, view in zip(written, views, strict=True):
            if view.data_ptr() != tensor.data_ptr():
                tensor.copy_(view.view_as(tensor))
        state["step"] = step

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for group in state_dict["param_groups"]:
            self._check_group(group)
        keys = chain.from_iterable(group["params"] for group in state_dict["param_groups"])
        params = chain.from_iterable(group["params"] for group in self.param_groups)
        found = ((x, state_dict["state"].get(key)) for key, x in zip(keys, params, strict=False))
        states = [(x, name, own.get(name)) for x, own in found if own for name in self._state_names]
        for param, name, saved in states:
            if saved is None or saved.shape != self._state_shape(param):
                shape = tuple(self._state_shape(param))
                raise Error(
                    f"the checkpoint is another optimiser's: it has no '{name}' of shape {shape}"
                )
        super().load_state_dict(state_dict)
        for group in self.param_groups:
            # A checkpoint of PyTorch's own optimiser lacks our options.
            group |= self.defaults | group
        # PyTorch has rounded the states to the type of their parameters.
        for param, name, saved in states:
            self.state[param][name] = saved.to(param.device, wide_type(param.dtype), copy=True)


class SGD(_RowOptimizer):
    """`torch.optim.SGD` with neither momentum nor weight decay."""

    _kernel = "sgd"

    def __init__(
        self, params: Iterable[Any], lr: float = 1e-3, *, stochastic_rounding: bool = True
    ) -> None:
        super().__init__(params, stochastic_rounding, lr)


class Adagrad(_RowOptimizer):
    """`torch.optim.Adagrad` with no weight decay."""

    _kernel, _state_names = "adagrad", ("sum",)

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-2,
        lr_decay: float = 0.0,
        *,
        initial_accumulator_value: float = 0.0,
        eps: float = 1e-10,
        stochastic_rounding: bool = True,
    ) -> None:
        start = at_least_zero("initial_accumulator_value", initial_accumulator_value)
        super().__init__(
            params,
            stochastic_rounding,
            lr,
            lr_decay=lr_decay,
            initial_accumulator_value=start,
            eps=eps,
        )

    def _settings(self, group: Group, step: int) -> tuple[float, dict[str, Any]]:
        lr, decay, eps = (at_least_zero(name, group[name]) for name in ("lr", "lr_decay", "eps"))
        return lr / (1 + (step - 1) * decay), {"eps": eps}


class RowwiseAdagrad(_RowOptimizer):
    """FBGEMM's Adagrad, with one state for each row: the sum of its mean squared gradients."""

    _kernel, _state_names = "rowwise_adagrad", ("sum",)

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-2,
        *,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        decoupled: bool = False,
        stochastic_rounding: bool = True,
    ) -> None:
        super().__init__(
            params, stochastic_rounding, lr, eps=eps, weight_decay=weight_decay, decoupled=decoupled
        )

    def _settings(self, group: Group, step: int) -> tuple[float, dict[str, Any]]:
        numbers = {name: at_least_zero(name, group[name]) for name in ("eps", "weight_decay")}
        return at_least_zero("lr", group["lr"]), numbers | {"decoupled": group["decoupled"]}


class Adam(_RowOptimizer):
    """`torch.optim.SparseAdam`: the moments of a row that was not used do not decay."""

    _kernel, _state_names = "adam", ("exp_avg", "exp_avg_sq")

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        *,
        stochastic_rounding: bool = True,
    ) -> None:
        super().__init__(params, stochastic_rounding, lr, betas=betas, eps=eps)

    def _settings(self, group: Group, step: int) -> tuple[float, dict[str, Any]]:
        betas = [at_least_zero("betas", each) for each in group["betas"]]
        if len(betas) != 2 or max(betas) >= 1:
            raise Error(f"'betas' must be two numbers below 1, but is {group['betas']}")
        lr, eps = (at_least_zero(name, group[name]) for name in ("lr", "eps"))
        rate = lr * math.sqrt(1 - betas[1] ** step) / (1 - betas[0] ** step)
        return rate, {"eps": eps, "betas": betas}
