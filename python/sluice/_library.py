"""Compiled graphs, as objects to call."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

from ._compiler import Kernels
from ._native import Error, Kernel
from ._types import BOOL, BY_CODE, BY_NAME, bits_of, fitting, whole

_KINDS: tuple[Literal["tensor", "scalar", "shape"], ...] = ("tensor", "scalar", "shape")
BACKWARD_SUFFIX = "_backward"


class Argument(NamedTuple):
    """An input or an output of a function. An extent of None is known only at launch."""

    name: str
    kind: Literal["tensor", "scalar", "shape"]
    dtype: str
    shape: tuple[int | None, ...]
    is_inout: bool = False
    """The call writes over it."""


def shape_of(name: str, tensor: Any) -> list[int]:
    """Of a dense or sparse tensor of any framework."""
    try:
        return [int(extent) for extent in tensor.shape]
    except (AttributeError, TypeError, RuntimeError):
        raise Error(f"'{name}' must be a tensor, but has type {type(tensor).__name__}") from None


def _convert(argument: Argument, value: Any) -> Any:
    name, dtype = argument.name, BY_NAME[argument.dtype]
    if argument.kind == "shape":
        extents = value if isinstance(value, list | tuple) else shape_of(name, value)
        return [whole(name, extent) for extent in extents]
    if not dtype.is_float and dtype != BOOL and not isinstance(value, int):
        value = whole(name, value)
    return bits_of(name, fitting(name, value, dtype), dtype)


class Function:
    """One entry of a graph. Call it with its inputs, by position or by name.

    It gives its result, a tuple of them or None, of the kind of its first tensor. `out` gives
    places for them in the same form. A scalar is a Python number, and a sparse tensor may be just
    its shape.
    """

    def __init__(self, kernel: Kernel) -> None:
        # `torch.compile` would lose the kernel if it had to bind this method itself.
        self._run = kernel.run
        arguments = tuple(
            Argument(
                name,
                _KINDS[kind],
                BY_CODE[code, bits].name,
                tuple(None if extent < 0 else extent for extent in shape),
                is_inout,
            )
            for name, kind, code, bits, shape, is_inout in kernel.arguments
        )
        self.name = kernel.name
        self.inputs = arguments[: kernel.num_inputs]
        self.outputs = arguments[kernel.num_inputs :]
        self._takes_only_tensors = all(each.kind == "tensor" for each in self.inputs)

    def __call__(self, /, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        if out is not None and any(each.name == "out" for each in self.inputs[len(args) :]):
            kwargs["out"], out = out, None
        if kwargs or len(args) != len(self.inputs):
            args = self._bind(args, kwargs)
        if not self._takes_only_tensors:
            args = tuple(
                value if argument.kind == "tensor" else _convert(argument, value)
                for argument, value in zip(self.inputs, args, strict=True)
            )
        return self._run(args, out)

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        names = [each.name for each in self.inputs]
        rest = names[len(args) :]
        if len(args) > len(names) or set(kwargs) != set(rest):
            given = ", ".join([f"{len(args)} by position", *kwargs])
            raise Error(f"{self.name}: expects the inputs {', '.join(names)}, but got {given}")
        return (*args, *(kwargs[name] for name in rest))

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(a.name for a in side) for side in (self.inputs, self.outputs))
        return f"<sluice.Function {self.name}({inputs}) -> ({outputs})>"


class Library(Mapping[str, Function]):
    """The entries of a graph, by name. Calling it calls its only entry, backward ones aside."""

    def __init__(self, kernels: Kernels) -> None:
        self._functions = {name: Function(kernel) for name, kernel in kernels.items()}
        backward = {name + BACKWARD_SUFFIX for name in kernels}
        self._forward = [each for each in self._functions.values() if each.name not in backward]

    def __getitem__(self, name: str) -> Function:
        return self._functions[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._functions)

    def __len__(self) -> int:
        return len(self._functions)

    def __repr__(self) -> str:
        return f"<sluice.Library of {', '.join(self)}>"

    @property
    def forward(self) -> Function:
        """The only entry, backward ones aside."""
        if len(self._forward) > 1:
            raise Error(f"there are several entries; pick one by its name: {', '.join(self)}")
        return self._forward[0]

    @property
    def backward(self) -> Function:
        """Its backward function."""
        if (name := self.forward.name + BACKWARD_SUFFIX) not in self:
            raise Error(f"'{self.forward.name}' was compiled without `gradients`")
        return self[name]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs)
