"""Turns a function that writes a graph into one that runs on tensors."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, NoReturn, ParamSpec, TypeVar

from . import _native, _runtime
from ._frameworks import CPU_DEVICES, CUDA_DEVICES
from ._graph import Given, Graph, Value
from ._native import Dispatcher, Error, Kernel
from ._types import BY_CODE, DType

P = ParamSpec("P")
R = TypeVar("R")


class Example(NamedTuple):
    """What a trace knows of a tensor."""

    number: int
    dtype: DType
    shape: tuple[int, ...]
    target: str


def examine(name: str, value: object, number: int = 0) -> Example | None:
    """None if it is no tensor."""
    if (found := _native.inspect(value, name)) is None:
        return None
    code, bits, shape, device = found
    if (code, bits) not in BY_CODE:
        raise Error(
            f"a tensor has the type {getattr(value, 'dtype', code)}, which is not supported"
        )
    if device not in CPU_DEVICES + CUDA_DEVICES:
        raise Error(f"a tensor is on DLPack device type {device}, not on the CPU or a CUDA device")
    return Example(number, BY_CODE[code, bits], shape, "cuda" if device in CUDA_DEVICES else "cpu")


def items_of(values: Iterable[Any]) -> Iterator[Any]:
    """The arguments of a call, in the order in which its tensors are counted."""
    for value in values:
        yield from value if isinstance(value, list | tuple) else [value]


def map_items(change: Callable[[Any], Any], value: Any) -> Any:
    is_list = isinstance(value, list | tuple) and not isinstance(value, Example)
    return [change(item) for item in value] if is_list else change(value)


class Traced:
    """`write` takes graph values in place of tensors. Annotations say which must be tensors."""

    def __init__(self, write: Callable[..., Any]) -> None:
        self.write = write
        self.name = write.__name__
        self.forward = Dispatcher(self._specialize_forward).run
        self._backward = Dispatcher(self._specialize_backward).run

    @functools.cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.write)

    def gradients(
        self, wanted: Sequence[int], grad: Any, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Sequence[Any]:
        """The outputs of the backward function, for the tensors with the numbers `wanted`."""
        outputs = self._backward((wanted, grad, *args), kwargs)
        return outputs if isinstance(outputs, tuple) else (outputs,)

    def _specialize_forward(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Kernel, list[int]]:
        graph, target, sources = self._trace(args, kwargs, first_number=0)
        return graph.compile(target)[graph.name], [sources[each] for each in graph.arguments]

    def _specialize_backward(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Kernel, list[int]]:
        # The incoming gradient is the call's first tensor, and the entry's last.
        graph, target, sources = self._trace(args[2:], kwargs, first_number=1)
        tensors = {sources[each] - 1: each for each in graph.arguments if isinstance(each, Given)}
        (kernel,) = graph.compile(target, [tensors[number] for number in args[0]]).values()
        return kernel, [*(sources[each] for each in graph.arguments), 0]

    def _trace(
        self, args: Sequence[Any], kwargs: dict[str, Any], first_number: int
    ) -> tuple[Graph, str, dict[Value, int]]:
        _runtime.follow_torch()
        examples: list[Example] = []
        graph, sources = Graph(self.name, passes_numbers=True), {}

        def to_example(item: Any) -> Any:
            if (example := examine("tensor", item, first_number + len(examples))) is None:
                return item
            examples.append(example)
            return example

        def to_value(name: str, item: Any) -> Any:
            if isinstance(item, list | tuple) and not isinstance(item, Example):
                return type(item)(to_value(f"{name}{k}", each) for k, each in enumerate(item))
            if not isinstance(item, Example):
                return item
            value = graph.argument(name, item.dtype, [None] * len(item.shape))
            value.example, sources[value] = item.shape, item.number
            return value

        try:
            bound = self.signature.bind(
                *[map_items(to_example, each) for each in args],
                **{k: map_items(to_example, v) for k, v in kwargs.items() if k != "out"},
            )
            for name, given in bound.arguments.items():
                bound.arguments[name] = to_value(name, given)
                self._check_tensors(name, bound.arguments[name])
            results = self.write(*bound.args, **bound.kwargs)
        except Error as error:
            raise Error(f"{self.name}: {error}") from None
        for result in results if isinstance(results, tuple) else [results]:
            graph.add_result("result", result)
        target = "cuda" if any(each.target == "cuda" for each in examples) else "cpu"
        return graph, target, sources | graph.number_bits

    def _check_tensors(self, name: str, given: Any) -> None:
        parameter = self.signature.parameters[name]
        kinds = set(str(parameter.annotation).replace("TensorT", "Tensor").split(" | "))
        if "Sequence[Tensor]" in kinds:
            if not isinstance(given, list | tuple) or not all(isinstance(x, Value) for x in given):
                raise Error(f"'{name}' must be a list of tensors")
            return
        if not any("Tensor" in kind for kind in kinds) and any(
            isinstance(each, Value) for each in items_of([given])
        ):
            raise Error(f"'{name}' must be a Python value, but is a tensor")
        if not kinds <= {"Tensor", "None"} or (given is None and "None" in kinds):
            return
        for each in given if parameter.kind == parameter.VAR_POSITIONAL else [given]:
            if not isinstance(each, Value):
                raise Error(f"'{name}' must be a tensor, but has type {type(each).__name__}")

    def refuse(self, args: Sequence[Any], kwargs: dict[str, Any]) -> NoReturn:
        """Names the tensor for which `forward` gave `NotImplemented`."""
        for name, given in self.signature.bind(*args, **kwargs).arguments.items():
            for item in items_of([given]):
                _native.inspect(item, name)
        raise Error(f"{self.name}: a tensor needs a gradient")


def traced(write: Callable[P, R]) -> Callable[P, R]:
    """The function to call. `tracer_of` gives what is behind it."""
    tracer = Traced(write)
    forward = tracer.forward

    @functools.wraps(write)
    def call(*args: Any, **kwargs: Any) -> Any:
        result = forward(args, kwargs)
        return tracer.refuse(args, kwargs) if result is NotImplemented else result

    vars(call)["tracer"] = tracer
    return call


def tracer_of(function: Callable[..., Any]) -> Traced:
    tracer: Traced = vars(function)["tracer"]
    return tracer
