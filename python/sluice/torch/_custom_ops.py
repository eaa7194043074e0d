"""`torch.ops.sluice.*`, through which PyTorch's compiler, tracers and subclasses see a call."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .._gradients import (
    TENSOR,
    Invocation,
    spread_gradients,
    tensors_of,
    with_tensors,
    without_tensors,
)
from .._native import Error
from .._tracing import items_of, tracer_of
from .._types import dtype_named
from ._fakes import FAKES, Fake, same_shape
from ._modes import save_tensors
from ._sparse import to_gradients

# What a schema calls each annotation. `CustomOp.call` converts what a schema cannot say.
_SCHEMA_TYPES = {
    "ElementType": "ScalarType",
    "Sequence[Tensor]": "Tensor[]",
    "Sequence[int]": "SymInt[]",
    "Tensor": "Tensor",
    "TensorT": "Tensor",
    "bool": "bool",
    "float | Tensor": "Tensor",
    "float": "Scalar",
    "int | Sequence[int]": "SymInt[1]",
    "int": "SymInt",
    "str | Sequence[str]": "str",
    "str": "str",
}


def _declare(parameter: inspect.Parameter) -> str:
    written = str(parameter.annotation)
    kind = _SCHEMA_TYPES[written.removesuffix(" | None")] + "?" * written.endswith(" | None")
    # PyTorch makes a list of one integer only if that is not both symbolic and optional.
    kind = kind.replace("SymInt[1]?", "int[1]?")
    kind += "[]" * (parameter.kind == parameter.VAR_POSITIONAL)
    default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
    return f"{kind} {parameter.name}{default}"


class CustomOp:
    """Registers `sluice::NAME`, and `sluice::NAME_backward` for its gradients."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._tracer = function, tracer_of(function)
        self._name = name = self._tracer.name
        self._fake: Fake = FAKES.get(name, same_shape)
        own = {k: each for k, each in self._tracer.signature.parameters.items() if k != "out"}
        self._annotations = {k: str(each.annotation) for k, each in own.items()}
        parameters = ", ".join(map(_declare, own.values()))
        schema = f"({parameters}) -> {'Tensor[]' if name == 'hsigmoid_loss' else 'Tensor'}"
        forward = torch.library.custom_op(
            f"sluice::{name}", self._run, mutates_args=(), schema=schema
        )
        backward = torch.library.custom_op(
            f"sluice::{name}_backward",
            self._run_backward,
            mutates_args=(),
            schema=f"(int[] wanted, Tensor grad, {parameters}) -> Tensor[]",
        )
        forward.register_fake(self._fake_forward)
        backward.register_fake(self._fake_backward)
        forward.register_autograd(self._differentiate, setup_context=self._save)
        self._op = getattr(torch.ops.sluice, name).default
        self._backward_op = getattr(torch.ops.sluice, f"{name}_backward").default
        self._defaults = {each.name: each.default_value for each in self._op._schema.arguments}
        self._names = list(self._defaults)

    def has_sparse_gradient(self, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
        given = dict(zip(self._names, args, strict=False)) | kwargs
        return bool(given.get("sparse") or given.get("is_sparse")) and torch.is_grad_enabled()

    def call(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Takes the function's arguments. They are the op's, but for what a schema cannot say."""
        if self._name == "block_diag":
            args = [list(args)]
        given = dict(zip(self._names, args, strict=False)) | kwargs
        out = given.pop("out", None)
        for name, value in list(given.items()):
            kinds = self._annotations.get(name, "")
            if kinds.startswith("int | Sequence") and isinstance(value, int | torch.SymInt):
                given[name] = [value]
            elif kinds.startswith("str | Sequence") and isinstance(value, list | tuple):
                given[name] = ",".join(value)
            elif (
                kinds.startswith("ElementType")
                and not isinstance(value, torch.dtype)
                and value is not None
            ):
                given[name] = getattr(torch, dtype_named(value).name)
            elif kinds.startswith("float | Tensor") and isinstance(value, int | float):
                given[name] = given["input"].new_full((), value, dtype=torch.float64)
        result = self._op(**given)
        if isinstance(result, list):
            result = tuple(result) if len(result) > 1 else result[0]
        if out is None:
            return result
        for place, values in zip(items_of([out]), items_of([result]), strict=True):
            place.copy_(values)
        return out

    def _by_name(self, args: Sequence[Any]) -> dict[str, Any]:
        """PyTorch leaves out the last arguments if they have their defaults."""
        return self._defaults | dict(zip(self._names, args, strict=False))

    def _for_function(self, args: Sequence[Any]) -> tuple[Sequence[Any], dict[str, Any]]:
        return (args[0], {}) if self._name == "block_diag" else ((), self._by_name(args))

    def _run(self, *args: Any) -> Any:
        positional, named = self._for_function(args)
        with torch.no_grad():
            result = self._function(*positional, **named)
        return list(items_of([result])) if self._name == "hsigmoid_loss" else result

    def _run_backward(self, wanted: list[int], grad: torch.Tensor, *args: Any) -> list[Any]:
        with torch.no_grad():
            return list(self._tracer.gradients(wanted, grad, *self._for_function(args)))

    def _fake_forward(self, *args: Any) -> Any:
        return self._fake(**self._by_name(args))

    def _fake_backward(self, wanted: list[int], grad: torch.Tensor, *args: Any) -> list[Any]:
        if (given := self._by_name(args)).get("sparse") or given.get("is_sparse"):
            raise Error(f"{self._name}: a sparse gradient cannot be traced")
        tensors = tensors_of(args)
        return [tensors[number].new_empty(tensors[number].shape) for number in wanted]

    def _save(self, ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        tensors, invocation = (
            tensors_of(inputs),
            Invocation(self._tracer, *self._for_function(inputs)),
        )
        save_tensors(
            ctx, tensors, invocation.needs_values([x.is_floating_point() for x in tensors])
        )
        ctx.layout, ctx.needs = without_tensors(inputs), [each.requires_grad for each in tensors]
        if isinstance(output, list):
            ctx.mark_non_differentiable(*output[1:])

    @torch.compiler.disable
    def _differentiate(self, ctx: Any, grad: Any) -> tuple[Any, ...]:
        tensors, needs = ctx.saved_tensors, ctx.needs
        wanted = [number for number, is_needed in enumerate(needs) if is_needed]
        first = grad[0] if isinstance(grad, list) else grad
        outputs = self._backward_op(wanted, first, *with_tensors(ctx.layout, tensors))
        found = to_gradients(spread_gradients(outputs, needs), tensors)
        filled = with_tensors(ctx.layout, found)
        gradients = tuple(
            gradient if any(item is TENSOR for item in items_of([own])) else None
            for gradient, own in zip(filled, ctx.layout, strict=True)
        )
        return gradients[: len(ctx.needs_input_grad)]
