"""Cuts the regions that Sluice covers out of Dynamo's graph.

A covered node waits, joined with the waiting nodes that it reads, until something needs a result or
might change an input. Then they run as one region. Every other node stays as Dynamo wrote it, so it
runs just as in eager mode.
"""

from collections.abc import Container, Iterable
from typing import Any

import torch
from torch.fx import GraphModule, Node

from .._native import Error
from . import _nodes as nodes
from ._lowerings import ROW_OPS
from ._nodes import example_of
from ._region import Region
from ._report import Left, Report, Taken
from ._translation import Translation, build_region, symbol_of

# PyTorch runs an elementwise op over all elements at once, and Sluice over rows. Past this size, a
# single row would keep to one thread, and narrow ones would not fill a vector.
_MANY_ELEMENTS = 1 << 15
_NARROW = 16


class Partition:
    def __init__(self, module: GraphModule, takes_all: bool) -> None:
        """With `takes_all`, it also takes what PyTorch would run faster."""
        self.report = Report()
        self._takes_all = takes_all
        self._nodes = list(module.graph.nodes)
        self._order = {node: number for number, node in enumerate(self._nodes)}
        self._symbols = {
            symbol_of(example_of(node)): node
            for node in self._nodes
            if node.op == "placeholder" and isinstance(example_of(node), torch.SymInt)
        }
        # An example value shows the layout that its tensor has at the end of the graph.
        self._reshaped = {
            nodes.storage_of(node.args[0]) for node in self._nodes if nodes.changes_layout(node)
        }
        self._last_writes = {
            nodes.storage_of(written): self._order[node]
            for node in self._nodes
            for written in nodes.written_by(node)
        }
        self._graph = torch.fx.Graph()
        self._copies: dict[Node, Any] = {}
        self._waiting: list[list[Node]] = []
        for node in self._nodes:
            self._visit(node)
        self.module = GraphModule(module, self._graph)

    def _visit(self, node: Node) -> None:
        if node.op in ("placeholder", "get_attr"):
            return self._copy(node)
        if node.op == "output":
            self._flush(self._waiting)
            return self._copy(node)
        if self._answer_size(node):
            return None
        read = [group for group in self._waiting if any(x in group for x in node.all_input_nodes)]
        is_free = nodes.is_view(node) or nodes.is_size(node)
        reason = self._find_obstacle(node, read) if read or not is_free else "it is free"
        if reason is None:
            self._waiting = [group for group in self._waiting if group not in read]
            joined = sorted((x for group in read for x in group), key=self._order.__getitem__)
            return self._waiting.append([*joined, node])
        self._flush(read if is_free or nodes.is_pure(node) else self._waiting)
        self._copy(node)
        if not is_free and self._has_tensors(node):
            self.report.left.append(Left(nodes.name_of(node), reason))
        return None

    @staticmethod
    def _has_tensors(node: Node) -> bool:
        return any(isinstance(example_of(x), torch.Tensor) for x in (node, *node.all_input_nodes))

    def _answer_size(self, node: Node) -> bool:
        """Finds a tensor's open extents among the arguments, so that asking ends no region."""
        example = example_of(node)
        if not isinstance(example, torch.Size | torch.SymInt):
            return False
        symbols = [symbol_of(x) for x in (example if isinstance(example, tuple) else [example])]
        if not all(isinstance(each, int) or each in self._symbols for each in symbols):
            return False
        extents = [x if isinstance(x, int) else self._copies[self._symbols[x]] for x in symbols]
        is_shape = isinstance(example, tuple)
        self._copies[node] = (
            self._graph.call_function(torch.Size, (extents,)) if is_shape else extents[0]
        )
        return True

    def _find_obstacle(self, node: Node, read: list[list[Node]]) -> str | None:
        try:
            trial = Translation([node], self._symbols)
        except Error as error:
            return str(error)
        if any(
            isinstance(x, torch.SymInt) and not x.node.has_hint() for x in example_of(node).shape
        ):
            return "its size depends on data"
        if any(
            nodes.storage_of(x) in self._reshaped - {None} for x in (node, *node.all_input_nodes)
        ):
            return "a tensor is reshaped or detached in place"
        if nodes.is_in_place(node):
            # A value that nothing else has seen might as well be a new one.
            source = node.args[0]
            is_private = isinstance(source, Node) and len(source.users) == 1
            if not (is_private and any(source in g for g in read) and not nodes.is_view(source)):
                return "it changes a tensor in place"
        return None if self._takes_all else self._find_slowness(node, trial)

    @staticmethod
    def _find_slowness(node: Node, trial: Translation) -> str | None:
        example = example_of(node)
        if trial.graph.slow_parts:
            return f"PyTorch is faster at {trial.graph.slow_parts[0]}"
        if nodes.is_view(node):
            return None
        if not example.is_contiguous():
            return "its result is not contiguous"
        sizes = _hints(example.shape)
        is_large = torch.Size(sizes).numel() > _MANY_ELEMENTS
        is_awkward = is_large and (sizes[-1] < _NARROW or torch.Size(sizes[:-1]).numel() == 1)
        if is_awkward and nodes.name_of(node) not in ROW_OPS:
            return "PyTorch is faster on one long row, and on narrow ones"
        return None

    def _copy(self, node: Node) -> None:
        self._copies[node] = self._graph.node_copy(node, self._copies.__getitem__)

    def _flush(self, groups: Iterable[list[Node]]) -> None:
        for group in list(groups):
            self._waiting.remove(group)
            has_gradients = any(example_of(node).requires_grad for node in group)
            for part in self._split_by_result(group) if has_gradients else [group]:
                self._emit(part)

    def _is_used_outside(self, node: Node, group: Container[Node]) -> bool:
        return any(user not in group and user not in self._copies for user in node.users)

    def _split_by_result(self, group: list[Node]) -> list[list[Node]]:
        """Autograd could not tell the results of one call apart: a backward pass through one would
        free them all, and send zeros through the others."""
        ends: dict[Node, Node] = {}
        for node in reversed(group):
            fed = {ends[user] for user in node.users if user in ends}
            is_end = len(fed) != 1 or self._is_used_outside(node, group)
            ends[node] = node if is_end else fed.pop()
        return [[x for x in group if ends[x] is end] for end in group if ends[end] is end]

    def _emit(self, group: list[Node]) -> None:
        names = tuple(nodes.name_of(node) for node in group if not nodes.is_view(node))
        try:
            if len(names) == 1 and names[0] not in ROW_OPS and not self._takes_all:
                raise Error("there is nothing to fuse it with")
            self.report.taken.append(Taken(names, self._emit_region(group).graph.text()))
        except Error as error:
            self.report.left += [Left(name, str(error)) for name in names]
            for node in group:
                self._copy(node)

    def _emit_region(self, group: list[Node]) -> Region:
        # A view is taken again outside, so that it still shares its source's memory.
        needed: list[Node] = []
        for node in reversed(group):
            is_viewed = any(user in needed and nodes.is_view(user) for user in node.users)
            if is_viewed or self._is_used_outside(node, group):
                needed.insert(0, node)
        results = [node for node in needed if not nodes.is_view(node)]
        first = self._order[group[0]]
        region, inputs = build_region(
            group,
            results,
            self._symbols,
            is_overwritten=lambda node: self._last_writes.get(nodes.storage_of(node), -1) > first,
        )
        call = self._graph.call_function(region, tuple(self._copies[node] for node in inputs))
        for node in needed:
            if node in results:
                result = torch.fx.Proxy(call)[results.index(node)]
                self._copies[node] = _laid_out_like(example_of(node), result).node
            else:
                self._copy(node)
        return region


def _hints(extents: Iterable[Any]) -> list[int]:
    return [each.node.hint if isinstance(each, torch.SymInt) else each for each in extents]


def _laid_out_like(example: torch.Tensor, result: torch.fx.Proxy) -> torch.fx.Proxy:
    """A later view may count on the strides that eager mode gives."""
    if example.is_contiguous():
        return result
    strides = _hints(example.stride())
    order = sorted(range(len(strides)), key=lambda axis: -strides[axis])
    return result.permute(order).contiguous().permute([order.index(a) for a in range(len(order))])
