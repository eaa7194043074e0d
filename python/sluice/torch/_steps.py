"""Turns the nodes of Dynamo's graph, which are any Python calls, into functional ATen ops.

Each node runs once more on fake tensors while its ops are recorded. So PyTorch itself says what a
call means, which operand it views and which it writes. The ops form a graph like `torch.export`'s.
"""

import contextlib
import operator
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._ops import OpOverload, OpOverloadPacket
from torch._subclasses import FakeTensor
from torch.fx import Graph, Node, map_arg
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten

_NAMESPACES = (torch.nn.functional, torch, torch.linalg, torch.special, torch._C._nn, operator)
_DEPENDS_ON_DATA = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
_SIZES = (int, float, torch.Size, *_SYMBOLIC)


def example_of(node: Node) -> Any:
    """Dynamo and ATen graphs keep it under different keys."""
    return node.meta.get("example_value", node.meta.get("val"))


def is_plain(example: Any) -> bool:
    """False for a sparse tensor, a subclass, and one that `torch.func` has wrapped."""
    return isinstance(example, FakeTensor) and example.layout == torch.strided


def storage_of(tensor: torch.Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


def name_of(node: Node) -> str:
    """The plain name of a method or function of PyTorch's. Any other has a dot in its name."""
    target = node.target
    if node.op == "call_method":
        return str(target).removeprefix("__").removesuffix("__")
    if isinstance(target, OpOverload | OpOverloadPacket):
        return ".".join(str(target).split(".")[:2])
    name = getattr(target, "__name__", str(target))
    for known in (name, name.removeprefix("linalg_"), name.removeprefix("special_")):
        if any(getattr(space, known, None) is target for space in _NAMESPACES):
            return {"and_": "and", "or_": "or"}.get(known, known)
    return f"{getattr(target, '__module__', None) or 'torch'}.{name}"


def named_arguments(op: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]) -> dict[str, Any]:
    """All of the op's, in the order of its schema."""
    return {
        each.name: args[place] if place < len(args) else kwargs.get(each.name, each.default_value)
        for place, each in enumerate(op._schema.arguments)
    }


@contextlib.contextmanager
def on_fakes(example: FakeTensor) -> Iterator[None]:
    with example.fake_mode, enable_python_dispatcher():
        yield


@dataclass
class Step:
    """What one node of Dynamo's graph does."""

    result: Node
    """Its value in the ATen graph."""
    ops: list[Node] = field(default_factory=list)
    obstacle: str | None = None
    """Why `ops` cannot stand for the node."""
    viewed: Node | None = None
    """The operand whose memory its result shares."""
    written: Node | None = None
    """The operand that it overwrites with the result of `ops`."""
    is_opaque: bool = False
    """It may change a mode or any tensor, and keep or give back any operand."""


class _Opaque(Exception):
    """Its argument is the reason."""


def _given(graph: Graph, example: Any) -> Node:
    placeholder = graph.placeholder("given")
    placeholder.meta["val"] = example
    return placeholder


def _functional_twin(op: OpOverload) -> OpOverload | None:
    def parameters(each: OpOverload) -> list[tuple[str, str]]:
        return [(x.name, str(x.type)) for x in each._schema.arguments]

    if not (name := op._opname).endswith("_") or not hasattr(aten, name[:-1]):
        return None
    packet = getattr(aten, name[:-1])
    overloads = (getattr(packet, each) for each in packet.overloads())
    return next((each for each in overloads if parameters(each) == parameters(op)), None)


def _written_by(op: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]) -> list[torch.Tensor]:
    given = named_arguments(op, args, kwargs)
    # Unlike the schema, this knows that a batch norm writes its statistics while it trains.
    info = torch._C._SchemaInfo(op._schema)
    info.add_argument_values({name: x for name, x in given.items() if isinstance(x, bool)})
    written = tree_leaves([x for name, x in given.items() if info.is_mutable(name)])
    return [each for each in written if isinstance(each, torch.Tensor)]


class _Recorder(TorchDispatchMode):
    """Adds the ops of one call to an ATen graph. It never changes the call's operands."""

    def __init__(
        self,
        graph: Graph,
        operands: Sequence[Node],
        kept: Container[OpOverload],
        has_gradient: bool,
    ) -> None:
        super().__init__()
        self.ops: list[Node] = []
        self.written: torch.Tensor | None = None
        self.is_functional = True
        self._graph, self._kept, self._has_gradient = graph, kept, has_gradient
        self._nodes = {id(example_of(each)): each for each in operands}
        self._storages = {storage_of(example_of(each)) for each in operands}

    def node_of(self, value: Any) -> Node:
        if not isinstance(value, torch.Tensor):
            return _given(self._graph, value)
        if id(value) not in self._nodes:
            raise _Opaque("it makes a tensor of constants")
        return self._nodes[id(value)]

    def __torch_dispatch__(
        self, op: OpOverload, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if op.namespace == "prim":
            return op(*args, **kwargs)
        if op.namespace not in ("aten", "sluice") or not _DEPENDS_ON_DATA.isdisjoint(op.tags):
            raise _Opaque("Sluice has no such op")
        # PyTorch detaches a new tensor on its way out, if something else holds it as this does.
        if op is aten.detach.default and len(self.ops) == 1 and not self._has_gradient:
            op = aten.alias.default
        # An idle dropout gives its input back, though for fake tensors PyTorch makes it a copy.
        if op is aten.dropout.default and (args[1] == 0 or not args[2]):
            return args[0]
        written = _written_by(op, args, kwargs)
        writes_operand = any(storage_of(each) in self._storages for each in written)
        if op not in self._kept and op._can_decompose():
            with self:
                return op.decompose(*args, **kwargs)
        if self.written is not None or writes_operand:
            return self._record_update(op, args, kwargs)
        self.is_functional = self.is_functional and not written
        return self.record(op, args, kwargs)

    def _record_update(self, op: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if self.ops or (twin := _functional_twin(op)) is None:
            raise _Opaque("it changes a tensor in place")
        self.written, result = args[0], self.record(twin, args, kwargs)
        if result.dtype != args[0].dtype:
            return self.record(aten._to_copy.default, (result,), {"dtype": args[0].dtype})
        return result

    def record(self, op: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        operands = tree_map_only((torch.Tensor, *_SYMBOLIC), self.node_of, (tuple(args), kwargs))
        result = op(*args, **kwargs)
        self.ops.append(self._add(result, op, *operands))
        return result

    def _add(self, example: Any, target: Any, args: Any, kwargs: Any) -> Node:
        node = self._graph.call_function(target, args, kwargs)
        node.meta["val"], self._nodes[id(example)] = example, node
        for number, item in enumerate(example if isinstance(example, list | tuple) else ()):
            self._add(item, operator.getitem, (node, number), {})
        return node


def _changes_layout(node: Node) -> bool:
    if node.op not in ("call_function", "call_method"):
        return False
    name = name_of(node).removeprefix("aten.")
    if not name.endswith("_") or "." in name:
        return False
    if name == "requires_grad_" or not hasattr(aten, name):
        return True
    packet = getattr(aten, name)
    return any(torch.Tag.inplace_view in getattr(packet, x).tags for x in packet.overloads())


def tensors_of(node: Node) -> list[torch.Tensor]:
    return [each for each in tree_leaves(example_of(node)) if isinstance(each, torch.Tensor)]


def _is_pytorchs(node: Node) -> bool:
    """Any other function may have a gradient of its own, or do more than compute."""
    is_op = isinstance(node.target, OpOverload | OpOverloadPacket)
    return is_op or node.target is getattr or "." not in name_of(node)


class Steps(dict[Node, Step]):
    """The step of each node of a graph of Dynamo's."""

    def __init__(self, nodes: Sequence[Node], kept: Container[OpOverload]) -> None:
        """An op that PyTorch defines by other ops is replaced by those, unless it is `kept`."""
        self._graph, self._kept = Graph(), kept
        # An example value shows the layout that its tensor has at the end of the graph.
        reshaped = (x for node in nodes if _changes_layout(node) for x in tensors_of(node))
        self._reshaped = {storage_of(each) for each in reshaped if is_plain(each)}
        # A tensor's example does not show its tangent.
        self._has_tangents = any(name_of(node).endswith("_enter_dual_level") for node in nodes)
        for node in nodes:
            try:
                self[node] = self._find_step(node)
            except _Opaque as reason:
                self[node] = Step(
                    _given(self._graph, example_of(node)), obstacle=str(reason), is_opaque=True
                )

    def _find_step(self, node: Node) -> Step:
        results, inputs = tensors_of(node), node.all_input_nodes
        if node.op not in ("call_function", "call_method") or isinstance(example_of(node), _SIZES):
            return Step(_given(self._graph, example_of(node)), obstacle="it computes no tensor")
        if not results or not _is_pytorchs(node):
            raise _Opaque("Sluice has no such op")
        if self._has_tangents:
            raise _Opaque("the graph uses forward mode")
        tensors = [*results, *(tensor for each in inputs for tensor in tensors_of(each))]
        if not all(map(is_plain, tensors)):
            raise _Opaque("its result and operands are not all plain dense tensors")
        if any(storage_of(each) in self._reshaped for each in tensors):
            raise _Opaque("a tensor is reshaped or detached in place")
        if node.target is operator.getitem and not is_plain(example_of(inputs[0])):
            return Step(
                _given(self._graph, example_of(node)),
                obstacle="it computes no tensor",
                viewed=inputs[0],
            )
        return self._record(node, [each for each in inputs if is_plain(example_of(each))])

    def _record(self, node: Node, operands: Sequence[Node]) -> Step:
        has_gradient = any(each.requires_grad for each in tensors_of(node))
        values = [self[each].result for each in operands]
        recorder = _Recorder(self._graph, values, self._kept, has_gradient)
        args, kwargs = map_arg((node.args, node.kwargs), lambda x: example_of(self[x].result))
        # Without autograd, an op reaches the recorder before PyTorch takes it apart.
        with on_fakes(tensors_of(node)[0]), torch.inference_mode():
            try:
                with recorder:
                    if node.op == "call_method":
                        result = getattr(args[0], str(node.target))(*args[1:], **kwargs)
                    else:
                        result = node.target(*args, **kwargs)
            # A fake tensor lacks some of what PyTorch's Python code may ask of it.
            except (RuntimeError, TypeError):
                raise _Opaque("it cannot be traced") from None
            if recorder.written is not None and result is recorder.written:
                result = example_of(recorder.ops[-1])
            elif any(result is example_of(each) for each in values):
                result = recorder.record(aten.alias.default, (result,), {})

        def owner_of(found: Any) -> Node | None:
            storages = {storage_of(x) for x in tree_leaves(found) if isinstance(x, torch.Tensor)}
            owners = (x for x in operands if storage_of(example_of(self[x].result)) in storages)
            return next(owners, None)

        step = Step(
            _given(self._graph, example_of(node)),
            viewed=owner_of(result),
            written=owner_of(recorder.written),
        )
        example = example_of(node)
        if not is_plain(example) or not recorder.is_functional:
            step.obstacle = "Sluice has no such op"
        elif result.dtype != example.dtype:
            step.obstacle = "autocast changes its type"
        elif has_gradient and not any(example_of(x).requires_grad for x in operands):
            step.obstacle = "it makes a tensor that needs a gradient"
        else:
            step.result, step.ops = recorder.node_of(result), recorder.ops
            # Its strides are eager mode's. The same object may stand for several of Dynamo's nodes.
            with on_fakes(example), torch.inference_mode():
                step.result.meta["val"] = aten.alias.default(example)
        return step
