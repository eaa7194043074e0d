"""What a node of Dynamo's graph does, going by its target and its example value."""

import operator
from typing import Any

import torch
from torch._subclasses import FakeTensor
from torch.fx import Node

from .._tracing import items_of

_NAMESPACES = (torch.nn.functional, torch, torch.linalg, torch.special, torch._C._nn, operator)
_IN_PLACE_OPERATORS = {
    f"i{name}"
    for name in "add and floordiv lshift matmul mod mul or pow rshift sub truediv xor".split()
}
# These may write to running statistics or a table, though their names do not say so.
_WRITES_QUIETLY = ("batch_norm", "instance_norm", "embedding", "embedding_bag")

# These change no tensor and no mode, and draw nothing at random, so other ops may move past them.
_PURE = set(
    """addmm arange baddbmm bmm conv1d conv2d conv3d einsum empty full full_like linear matmul mm
    ones ones_like scaled_dot_product_attention zeros zeros_like""".split()
)
_CHANGES_LAYOUT = set(
    """as_strided_ detach_ resize_ resize_as_ set_ squeeze_ swapaxes_ swapdims_ t_
    transpose_ unsqueeze_""".split()
)


def example_of(node: Node) -> Any:
    return node.meta.get("example_value")


def is_tensor(node: Node) -> bool:
    """False for a sparse tensor, a subclass, and one that `torch.func` has wrapped."""
    example = example_of(node)
    return isinstance(example, FakeTensor) and example.layout == torch.strided


def name_of(node: Node) -> str:
    """The plain name of a method or function of PyTorch's. Any other has a dot in its name."""
    target = node.target
    if node.op == "call_method":
        return str(target).removeprefix("__").removesuffix("__")
    if isinstance(target, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        return ".".join(str(target).split(".")[:2])
    name = getattr(target, "__name__", str(target))
    for known in (name, name.removeprefix("linalg_"), name.removeprefix("special_")):
        if any(getattr(space, known, None) is target for space in _NAMESPACES):
            return {"and_": "and", "or_": "or"}.get(known, known)
    return f"{getattr(target, '__module__', None) or 'torch'}.{name}"


def storage_of(node: Node) -> int | None:
    while is_view(node) and is_tensor(source := node.all_input_nodes[0]):
        node = source
    return example_of(node).untyped_storage()._cdata if is_tensor(node) else None


def _argument(node: Node, name: str, default: Any = None) -> Any:
    """Of a function that is written in Python."""
    code = getattr(node.target, "__code__", None)
    names = code.co_varnames[: code.co_argcount] if code else ()
    return (dict(zip(names, node.args, strict=False)) | node.kwargs).get(name, default)


def is_in_place(node: Node) -> bool:
    """It writes to its first argument."""
    name = name_of(node)
    if node.op not in ("call_function", "call_method"):
        return False
    is_named_so = name.endswith("_") or name in _IN_PLACE_OPERATORS or name == "setitem"
    return is_named_so or bool(_argument(node, "inplace"))


def written_by(node: Node) -> list[Node]:
    """The operands that it may change."""
    name = name_of(node)
    if name in _WRITES_QUIETLY and (
        name.endswith("norm") or _argument(node, "max_norm") is not None
    ):
        return list(node.all_input_nodes)
    places = [node.kwargs.get("out"), *(node.args[:1] if is_in_place(node) else ())]
    return [each for each in items_of(places) if isinstance(each, Node)]


def functional_name(node: Node) -> str:
    name = name_of(node)
    return name[1:] if name in _IN_PLACE_OPERATORS else name.removesuffix("_")


def changes_layout(node: Node) -> bool:
    return name_of(node) in _CHANGES_LAYOUT


def is_view(node: Node) -> bool:
    """Its results share the memory of its first operand."""
    source = next(iter(node.all_input_nodes), None)
    if source is None or is_in_place(node) or "out" in node.kwargs:
        return False
    if "." in name_of(node) and node.target is not getattr:
        return False
    if node.target is operator.getitem and isinstance(example_of(source), list | tuple):
        return True
    # An idle dropout gives its input back, though its example is a copy.
    if node.target is torch.nn.functional.dropout:
        return not _argument(node, "training", True) or _argument(node, "p") == 0
    results = example_of(node)
    results = results if isinstance(results, list | tuple) else [results]
    return is_tensor(source) and all(
        isinstance(each, FakeTensor)
        and each.layout == torch.strided
        and each.untyped_storage()._cdata == example_of(source).untyped_storage()._cdata
        for each in results
    )


def is_size(node: Node) -> bool:
    return isinstance(
        example_of(node), int | float | torch.SymInt | torch.SymFloat | torch.SymBool | torch.Size
    )


def is_pure(node: Node) -> bool:
    return name_of(node) in _PURE and "out" not in node.kwargs
