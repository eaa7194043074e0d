"""Writes a program of `torch.export`'s as the graph of a model, with its weights."""

import operator
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import sympy
import torch
from torch import Tensor
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node, map_arg
from torch.utils._pytree import keystr, tree_flatten_with_path
from torch.utils._sympy.functions import Max

from .._graph import Given, graph_name
from .._native import Error
from .._types import F64, dtype_named
from ._conditions import find_conditions, is_pytorchs
from ._model_ops import MODEL_LOWERINGS
from ._open_reals import real_of
from ._steps import aten, example_of
from ._translation import Translation, symbol_of

_POSITION_TYPES = (torch.int32, torch.int64)
_MAX_CONSTANT = 1 << 17
"""The most elements of a tensor that is compiled in."""
_MAX_PROBLEMS = 200
_CHECKS = (
    aten._assert_tensor_metadata.default,
    aten._assert_scalar.default,
    aten.sym_constrain_range_for_size.default,
)


def _names_a_triangle(positions: Tensor) -> bool:
    """True for a ranker's buffer of all pairs, or for one side of them."""
    if not 0 < positions.numel() <= _MAX_CONSTANT or not 0 <= (most := int(positions.max())) < 512:
        return False
    kinds = ((torch.tril_indices, -1), (torch.triu_indices, 1))
    triangles = (
        make(n, n, k) for n in (most + 1, most + 2) for make, own in kinds for k in (own, 0)
    )
    return any(torch.equal(positions.long().cpu(), x) for each in triangles for x in (each, *each))


def _is_constant(tensor: Tensor, is_saved: bool) -> bool:
    """What no `state_dict` holds is no weight."""
    if tensor.dtype in _POSITION_TYPES:
        return not is_saved or _names_a_triangle(tensor)
    return not is_saved and (tensor.is_floating_point() or tensor.dtype == torch.bool)


def _memory_of(tensor: Tensor) -> Any:
    """The same for tied weights."""
    return tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()


def _place_of(node: Node) -> str:
    """Such as `linear in 'encoder.0'`."""
    name = node.target._opname if hasattr(node.target, "_opname") else str(node.target)
    paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
    return f"{name} in '{paths[-1]}'" if paths and paths[-1] else name


def _line_of(node: Node) -> str:
    """The last that is not PyTorch's own."""
    frames = re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or "")
    own = [each for each in frames if not is_pytorchs(each[0])]
    return f" ({Path(own[-1][0]).name}:{own[-1][1]})" if own else ""


class ModelTranslation(Translation):
    """Raises `Error` with a line for each op that is not covered."""

    lowerings = MODEL_LOWERINGS

    def __init__(self, program: ExportedProgram, splits: list[Any], is_training: bool) -> None:
        super().__init__([], ())
        self.weights: dict[str, Tensor] = {}
        self._program = program
        self._stored: dict[Node, tuple[str, Tensor]] = {}
        """What does not depend on the inputs, with the name that it would have as a weight."""
        self._constants: set[Node] = set()
        """Those of them that do not depend on weights either."""
        self._descriptions: dict[Any, str] = {}
        """What a message calls each open extent."""
        self._by_memory: dict[Any, Given] = {}
        self._problems: dict[str, None] = {}
        self._lost: set[Node] = set()
        self._read_signature()
        self._keys: dict[Any, list[str]] = defaultdict(list)
        """The names in the `state_dict` of each tensor."""
        for key, tensor in program.state_dict.items():
            self._keys[_memory_of(tensor)].append(key)
        self._require_all(conditions := splits + find_conditions(program))
        for node in program.graph.nodes:
            if node.op == "call_function" and node.target not in _CHECKS:
                self._translate(node)
        # A lowering that looks at an open extent's value adds a condition too.
        self._require_all(each for each in find_conditions(program) if each not in conditions)
        if lines := list(self._problems):
            count = "one thing" if len(lines) == 1 else f"{len(lines)} things"
            if is_training:
                lines.append(
                    "The module is in training mode. If it is not meant to be, call eval()."
                )
            raise Error(
                "\n  ".join(
                    [f"Sluice cannot translate {count} in the model:", *lines[:_MAX_PROBLEMS]]
                )
            )
        self._add_results()
        self.graph.num_weights = len(self.weights)

    def _read_signature(self) -> None:
        program, sizes = self._program, []
        tensors = program.state_dict | program.constants
        placeholders = program.graph.find_nodes(op="placeholder")
        for node, spec in zip(placeholders, program.graph_signature.input_specs, strict=True):
            example = example_of(node)
            if spec.kind != InputKind.USER_INPUT and isinstance(example, Tensor):
                tensor = tensors[spec.target].detach()
                self._stored[node] = spec.target, tensor
                is_saved = spec.target in program.state_dict
                if _is_constant(tensor, is_saved):
                    self._constants.add(node)
                if node in self._constants and is_saved:
                    self.graph.add("compiled_in", spec.target, tensor.cpu().numpy().tobytes().hex())
            elif isinstance(example, Tensor):
                symbols = [symbol_of(each) for each in example.shape]
                shape = [each if isinstance(each, int) else None for each in symbols]
                given = self.graph.argument(
                    graph_name(node.name), dtype_named(example.dtype), shape
                )
                sizes += [(given, axis, x) for axis, x in enumerate(symbols) if shape[axis] is None]
                self._values[node] = given
        for given, axis, symbol in sorted(sizes, key=lambda each: not each[2].is_Symbol):
            own = self.graph.add("extent", given, axis)
            if symbol in self._sizes or symbol.free_symbols <= self._sizes.keys():
                message = (
                    f"dimension {axis} of '{given.name}' does not fit those of the other inputs"
                )
                self.graph.add("require_equal", own, self._extent(symbol), message)
            else:
                self._sizes[symbol] = own
                self._descriptions[symbol] = f"{given.name}.shape[{axis}]"
        for node, given in self._values.items():
            self._values[node] = Given(
                given, given.name, given.dtype, map(self._extent, example_of(node).shape)
            )

    def _require_all(self, conditions: Iterable[Any]) -> None:
        for condition in conditions:
            if condition.free_symbols and condition.free_symbols <= self._sizes.keys():
                self._require(condition)

    def _require(self, condition: Any) -> None:
        named = condition.subs({x: sympy.Symbol(name) for x, name in self._descriptions.items()})
        message = f"the model was exported for {named}"
        if not condition.is_Relational:
            self._problems[f"it holds only if {named}, which cannot be checked"] = None
            return
        excess = condition.lhs - condition.rhs
        # Each of these is 0 if the condition holds.
        failures = {
            "==": excess,
            "!=": Max(1 - Max(excess, -excess), 0),
            "<=": Max(excess, 0),
            "<": Max(excess + 1, 0),
            ">=": Max(-excess, 0),
            ">": Max(1 - excess, 0),
        }
        self.graph.add("require_equal", self._extent(failures[condition.rel_op]), 0, message)

    def _translate(self, node: Node) -> None:
        example, sources = example_of(node), node.all_input_nodes
        is_covered = node.target in self.lowerings
        if isinstance(example, torch.SymInt | torch.SymFloat | torch.SymBool | int | float):
            return
        if self._can_compute_now(node) and (not is_covered or self._constants.issuperset(sources)):
            return self._compute_now(node)
        if node.target is operator.getitem or (is_covered and not self._lost.isdisjoint(sources)):
            self._lost |= set() if self._lost.isdisjoint(sources) else {node}
            return
        try:
            self.graph.add("place", _place_of(node))
            self._values[node] = self._lower(node)
        except Error as error:
            self._problems[f"{_place_of(node)}{_line_of(node)}: {error}"] = None
            self._lost.add(node)

    def _can_compute_now(self, node: Node) -> bool:
        example, tags = example_of(node), getattr(node.target, "tags", ())
        return (
            isinstance(example, Tensor)
            and (example.dtype in _POSITION_TYPES or node.target not in self.lowerings)
            and torch.Tag.nondeterministic_seeded not in tags
            and all(each in self._stored for each in node.all_input_nodes)
        )

    def _compute_now(self, node: Node) -> None:
        args, kwargs = map_arg((node.args, node.kwargs), lambda each: self._stored[each][1])
        self._stored[node] = node.name, node.target(*args, **kwargs)
        if self._constants.issuperset(node.all_input_nodes):
            self._constants.add(node)

    def _add_argument(self, name: str, node: Node) -> None:
        if node in self._values or node not in self._stored:
            return
        name, tensor = self._stored[node]
        dtype, shape = dtype_named(tensor.dtype), list(tensor.shape)
        if node in self._constants and tensor.numel() <= _MAX_CONSTANT:
            value = self.graph.add("constant", dtype, shape, tensor.flatten().tolist())
            self._values[node] = Given(value, name, dtype, shape)
            return
        if (memory := _memory_of(tensor)) not in self._by_memory:
            given = self._by_memory[memory] = self.graph.argument(graph_name(name), dtype, shape)
            for key in (each for each in self._keys[memory] if each != given.name):
                self.graph.add("other_name", key, len(self.weights))
            self.weights[given.name] = tensor
        self._values[node] = self._by_memory[memory]

    def _operand(self, item: Any) -> Any:
        if isinstance(item, Node) and isinstance(example := example_of(item), torch.SymFloat):
            return Given(real_of(self.graph, example.node.expr, self._extent), "", F64, [])
        return super()._operand(item)

    def _add_results(self) -> None:
        program = self._program
        if changed := [
            x for x in program.graph_signature.output_specs if x.kind != OutputKind.USER_OUTPUT
        ]:
            raise Error(
                f"the model changes '{changed[0].target}' as it runs; is it in eval() mode?"
            )
        (nodes,) = program.graph.output_node().args
        for path, node in tree_flatten_with_path(program.call_spec.out_spec.unflatten(nodes))[0]:
            if node is None:
                continue
            if not isinstance(node, Node) or not isinstance(example_of(node), Tensor):
                raise Error(f"the model's result{keystr(path)} is not a tensor")
            self._add_argument("", node)
            words = re.findall(r"\w+", keystr(path))
            name = "_".join(words if words and not words[0].isdigit() else ["result", *words])
            self.graph.add_result(name, self.value_of(node))
