"""Cuts the regions that Sluice covers out of Dynamo's graph.

A covered node waits, joined with the waiting nodes that it reads, until something needs a result or
might change an input. Then they run as one region. Every other node stays as Dynamo wrote it, so it
runs just as in eager mode, and under eager mode's autograd.
"""

import math
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any

import sympy
import torch
from torch.fx import GraphModule, Node

from .._compiler import Verdict, judge
from .._native import Error
from ._lowerings import LOWERINGS, PRODUCTS, REDUCTIONS, ROW_OPS
from ._quick_products import as_function, find_needs
from ._region import Region
from ._report import Left, Report, Taken
from ._saving import Saving
from ._steps import Steps, example_of, is_plain, name_of, tensors_of
from ._translation import Translation, symbol_of

# PyTorch runs an elementwise op over all elements at once, and Sluice over rows. Past this size,
# narrow ones would not fill a vector.
_MANY_ELEMENTS = 1 << 15
_NARROW = 16
# From here on, a reduction or a copy with gaps gains more than a call costs.
_LONE_ELEMENTS = 1 << 18


class Partition:
    def __init__(self, module: GraphModule, takes_all: bool) -> None:
        """With `takes_all`, it also takes what PyTorch would run faster."""
        self.report = Report()
        self._takes_all = takes_all
        nodes = list(module.graph.nodes)
        self._order = {node: number for number, node in enumerate(nodes)}
        self._steps = Steps(nodes, kept=LOWERINGS)
        self._saving = Saving(self._steps)
        self._symbols = {
            symbol_of(example_of(node)): node
            for node in nodes
            if node.op == "placeholder" and isinstance(example_of(node), torch.SymInt)
        }
        # The node of Dynamo's for each input that a translation may ask for.
        self._sources = self._symbols | {step.result: node for node, step in self._steps.items()}
        self._verdicts = self._try_each_step()
        self._graph = torch.fx.Graph()
        self._copies: dict[Node, Any] = {}
        self._waiting: list[list[Node]] = []
        for node in nodes:
            self._visit(node)
        self.module = GraphModule(module, self._graph)

    def _try_each_step(self) -> dict[Node, Verdict]:
        verdicts, trials = {}, {}
        for node, step in self._steps.items():
            try:
                if step.obstacle:
                    raise Error(step.obstacle)
                trial = Translation(step.ops, self._symbols)
                trial.graph.add_result("result", trial.value_of(step.result))
                trials[node] = trial.graph.op_list()
            except Error as error:
                verdicts[node] = Verdict(error=str(error))
        return verdicts | dict(zip(trials, judge(list(trials.values())), strict=True))

    def _is_view(self, node: Node) -> bool:
        return self._steps[node].viewed is not None

    def _has_row_op(self, node: Node) -> bool:
        return any(op.target in ROW_OPS for op in self._steps[node].ops)

    def _has_product(self, node: Node) -> bool:
        return any(op.target in PRODUCTS for op in self._steps[node].ops)

    def _find_product_needs(self, nodes: Iterable[Node]) -> tuple[Callable[..., bool], list[Node]]:
        """A test of whether their products are quick, and the open extents that it takes."""

        def is_transposed_here(operand: Node) -> bool:
            return operand not in self._sources or self._feeds_only_products(self._sources[operand])

        ops = (op for node in nodes for op in self._steps[node].ops if op.target in PRODUCTS)
        needs = sympy.And(*(find_needs(op, is_transposed_here) for op in ops))
        if not needs.free_symbols <= self._symbols.keys():
            return (lambda: False), []
        symbols = list(needs.free_symbols)
        return as_function(needs, symbols), [self._symbols[each] for each in symbols]

    def _views_dense_tensor(self, node: Node) -> bool:
        viewed = self._steps[node].viewed
        return bool(viewed and is_plain(source := example_of(viewed)) and source.is_contiguous())

    def _feeds_only_products(self, node: Node) -> bool:
        """True for a view of a dense tensor, which products then read in place."""
        is_read = bool(node.users) and all(map(self._has_product, node.users))
        return is_read and self._views_dense_tensor(node)

    def _is_view_with_gaps(self, node: Node) -> bool:
        """As an argument it would be copied first, so a region reads its source instead."""
        if not self._views_dense_tensor(node) or not is_plain(view := example_of(node)):
            return False
        return view.ndim > 0 and _hints(view.stride())[-1] > 1 and _hints(view.shape)[-1] > 1

    def _repays_a_call(self, node: Node, group: Sequence[Node]) -> bool:
        """For a node that has only views to fuse with."""
        if self._has_row_op(node) or self._has_product(node):
            return True
        reduces = any(op.target in REDUCTIONS for op in self._steps[node].ops)
        read = (tensor for each in node.all_input_nodes for tensor in tensors_of(each))
        return (reduces or any(map(self._is_view_with_gaps, group))) and any(
            _count_elements(tensor) >= _LONE_ELEMENTS for tensor in read
        )

    def _is_quick_product(self, node: Node) -> bool:
        is_quick, sizes = self._find_product_needs([node])
        return not example_of(node).requires_grad and is_quick(*_hints(map(example_of, sizes)))

    def _visit(self, node: Node) -> None:
        if node.op in ("placeholder", "get_attr"):
            return self._copy(node)
        if node.op == "output":
            self._flush(self._waiting)
            return self._copy(node)
        if self._answer_size(node):
            return None
        step = self._steps[node]
        read = [group for group in self._waiting if any(x in group for x in node.all_input_nodes)]
        has_effects = step.is_opaque or step.written is not None
        is_free = self._is_view(node) or not (has_effects or tensors_of(node))
        may_join = (
            read
            or not is_free
            or self._is_view_with_gaps(node)
            or (self._feeds_only_products(node) and not example_of(node).is_contiguous())
        )
        reason = self._find_obstacle(node, read) if may_join else "it is free"
        if reason is None:
            return self._join(node, read)
        self._flush(self._waiting if has_effects else read)
        self._copy(node)
        if not is_free and any(map(tensors_of, (node, *node.all_input_nodes))):
            self.report.left.append(Left(name_of(node), reason))
        return None

    def _join(self, node: Node, read: list[list[Node]]) -> None:
        joined = sorted((x for group in read for x in group), key=self._order.__getitem__)
        # To save the rows that were looked up costs far less than to copy their table.
        if read and not self._steps[node].written and self._saving.copies_a_table([*joined, node]):
            self._flush(read)
            read, joined = [], []
        self._waiting = [group for group in self._waiting if group not in read]
        self._waiting.append([*joined, node])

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
        step = self._steps[node]
        if error := self._verdicts[node].error:
            return error
        if any(
            isinstance(x, torch.SymInt) and not x.node.has_hint() for x in example_of(node).shape
        ):
            return "its size depends on data"
        if step.written:
            group = next((each for each in read if step.written in each), None)
            joined = sorted((x for each in read for x in each), key=self._order.__getitem__)
            if (
                group is None
                or not self._saving.updates_a_private_value(node)
                or self._saving.copies_a_table([*joined, node])
            ):
                return "it changes a tensor in place"
        return None if self._takes_all else self._find_slowness(node)

    def _find_slowness(self, node: Node) -> str | None:
        example = example_of(node)
        if self._has_product(node):
            return None if self._is_quick_product(node) else "PyTorch is faster at this product"
        if self._feeds_only_products(node) and all(map(self._is_quick_product, node.users)):
            return None
        if slow_part := self._verdicts[node].slow_part:
            return f"PyTorch is faster at {slow_part}"
        if self._is_view(node):
            return None
        if not example.is_contiguous():
            return "its result is not contiguous"
        is_narrow = (
            _count_elements(example) > _MANY_ELEMENTS and _hints(example.shape)[-1] < _NARROW
        )
        if is_narrow and not self._has_row_op(node):
            return "PyTorch is faster on narrow rows"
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
        computing = [node for node in group if not self._is_view(node)]
        names = tuple(map(name_of, computing))
        try:
            if len(computing) == 1 and not (
                self._takes_all or self._repays_a_call(computing[0], group)
            ):
                raise Error("there is nothing to fuse it with")
            self.report.taken.append(Taken(names, self._emit_region(group).graph.op_list()))
        except Error as error:
            self.report.left += [Left(name, str(error)) for name in names]
            for node in group:
                self._copy(node)

    def _emit_region(self, group: list[Node]) -> Region:
        # A view is taken again outside, so that it still shares its source's memory.
        needed: list[Node] = []
        for node in reversed(group):
            is_viewed = any(user in needed and self._is_view(user) for user in node.users)
            if is_viewed or self._is_used_outside(node, group):
                needed.insert(0, node)
        results = [node for node in needed if not self._is_view(node)]
        region, inputs = self._build_region(group, results)
        call = self._graph.call_function(region, tuple(self._copies[node] for node in inputs))
        for node in needed:
            if node in results:
                result = torch.fx.Proxy(call)[results.index(node)]
                self._copies[node] = _laid_out_like(example_of(node), result).node
            else:
                self._copy(node)
        return region

    def _build_region(self, group: list[Node], results: list[Node]) -> tuple[Region, list[Node]]:
        """Compiles the nodes, and gives the region with what to call it on."""
        if not results:
            raise Error("nothing uses its result")
        ops = [op for node in group for op in self._steps[node].ops]
        translation = Translation(ops, self._symbols)
        read = [self._sources[each] for each in translation.inputs]
        if not any(map(tensors_of, read)):
            raise Error("it reads no tensor")
        for node in results:
            translation.graph.add_result("result", translation.value_of(self._steps[node].result))
        others = (each for node in group for each in node.all_input_nodes if each not in group)
        is_quick, sizes = self._find_product_needs([] if self._takes_all else group)
        inputs = list(dict.fromkeys([*read, *others, *sizes]))
        places = [inputs.index(each) for each in sizes]

        reached = {node for node in results if example_of(node).requires_grad}
        for node in reversed(group):
            if node in reached:
                operands = (
                    self._sources.get(x) for op in self._steps[node].ops for x in op.all_input_nodes
                )
                reached.update(x for x in operands if x and example_of(x).requires_grad)
        needed, copied = self._saving.plan(group)
        region = Region(
            translation.graph,
            example_of(results[0]).device.type,
            _extract(group, inputs, results),
            differentiable={number for number, node in enumerate(read) if node in reached},
            needed={number for number, node in enumerate(inputs) if node in needed},
            copied={number for number, node in enumerate(inputs) if node in copied},
            is_slow=(lambda given: not is_quick(*(given[k] for k in places))) if sizes else None,
        )
        return region, inputs


def _extract(nodes: Sequence[Node], inputs: Sequence[Node], results: Sequence[Node]) -> GraphModule:
    graph = torch.fx.Graph()
    copies = {node: graph.placeholder(f"input{number}") for number, node in enumerate(inputs)}
    for node in nodes:
        copies[node] = graph.node_copy(node, copies.__getitem__)
    graph.output(tuple(copies[node] for node in results))
    return GraphModule(torch.nn.Module(), graph)


def _hints(extents: Iterable[Any]) -> list[int]:
    return [each.node.hint if isinstance(each, torch.SymInt) else each for each in extents]


def _count_elements(example: torch.Tensor) -> int:
    """An extent that depends on data counts as 1."""
    return math.prod(1 if each is None else each for each in _hints(example.shape))


def _laid_out_like(example: torch.Tensor, result: torch.fx.Proxy) -> torch.fx.Proxy:
    """A later view may count on the strides that eager mode gives."""
    if example.is_contiguous():
        return result
    strides = _hints(example.stride())
    order = sorted(range(len(strides)), key=lambda axis: -strides[axis])
    return result.permute(order).contiguous().permute([order.index(a) for a in range(len(order))])
