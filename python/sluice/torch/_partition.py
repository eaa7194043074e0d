"""Cuts the regions that Sluice covers out of Dynamo's graph.

A covered node waits, joined with the waiting nodes that it reads, until something needs a result or
might change an input. Then they run as one region. Every other node stays as Dynamo wrote it, so it
runs just as in eager mode.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch.fx import GraphModule, Node

from .._native import Error
from . import _nodes as nodes
from ._lowerings import ROW_OPS
from ._nodes import example_of
from ._region import Region
from ._report import Left, Report, Taken
from ._translation import Translation, symbol_of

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
            for written in self._written_by(node)
        }
        self._has_tangents = any("dual_level" in nodes.name_of(node) for node in self._nodes)
        self._graph = torch.fx.Graph()
        self._copies: dict[Node, Any] = {}
        self._waiting: list[list[Node]] = []
        for node in self._nodes:
            self._visit(node)
        self.module = GraphModule(module, self._graph)

    @staticmethod
    def _written_by(node: Node) -> list[Node]:
        places = [node.kwargs.get("out"), *(node.args[:1] if nodes.is_in_place(node) else ())]
        return [each for each in places if isinstance(each, Node)]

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
        if self._has_tangents:
            return "the graph uses forward-mode gradients"
        if any(
            nodes.storage_of(x) in self._reshaped - {None} for x in (node, *node.all_input_nodes)
        ):
            return "a tensor is reshaped in place"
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
        sizes = [x.node.hint or 0 if isinstance(x, torch.SymInt) else x for x in example.shape]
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
            computing = [node for node in group if not nodes.is_view(node)]
            names = tuple(map(nodes.name_of, computing))
            try:
                if len(names) == 1 and names[0] not in ROW_OPS and not self._takes_all:
                    raise Error("there is nothing to fuse it with")
                self.report.taken.append(Taken(names, self._emit_region(group).graph.text()))
            except Error as error:
                self.report.left += [Left(name, str(error)) for name in names]
                for node in group:
                    self._copy(node)

    def _needed_outside(self, group: list[Node]) -> list[Node]:
        """A view is taken again outside, so that it still shares its source's memory."""
        needed: list[Node] = []
        for node in reversed(group):
            if any(
                (user not in group and user not in self._copies)
                or (user in needed and nodes.is_view(user))
                for user in node.users
            ):
                needed.insert(0, node)
        return needed

    def _emit_region(self, group: list[Node]) -> Region:
        needed = self._needed_outside(group)
        results = [node for node in needed if not nodes.is_view(node)]
        if not results:
            raise Error("nothing uses its result")
        translation = Translation(group, self._symbols)
        if not any(map(nodes.is_tensor, translation.inputs)):
            raise Error("it reads no tensor")
        for node in results:
            translation.graph.add_result("result", translation.values[node])
        examples = [example_of(node) for node in results]
        has_gradients = any(each.requires_grad for each in examples)
        region = Region(translation.graph, examples[0].device.type, has_gradients)
        region.overwritten = {
            number
            for number, node in enumerate(translation.inputs)
            if nodes.is_tensor(node)
            and self._last_writes.get(nodes.storage_of(node), -1) > self._order[group[0]]
        }
        call = self._graph.call_function(region, tuple(map(self._copies.get, translation.inputs)))
        for node in needed:
            if node not in results:
                self._copy(node)
                continue
            result = torch.fx.Proxy(call)[results.index(node)]
            if not example_of(node).is_contiguous():
                strides = [
                    symbol_of(x.node.hint if isinstance(x, torch.SymInt) else x)
                    for x in example_of(node).stride()
                ]
                order = sorted(range(len(strides)), key=lambda axis: -strides[axis])
                back = [order.index(axis) for axis in range(len(order))]
                result = result.permute(order).contiguous().permute(back)
            self._copies[node] = result.node
        return region
