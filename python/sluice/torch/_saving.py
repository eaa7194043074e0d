"""Which inputs a region's backward pass may read again.

Eager mode saves some tensors of each op, and lets the model change all others before the backward
pass. A region computes those tensors again, so it needs the inputs that they came from. Of such an
input it keeps a copy, unless nothing else can reach it.
"""

import functools
import operator
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch.fx import Node, map_arg

from ._lowerings import table_of
from ._steps import Step, example_of, is_plain, named_arguments, on_fakes, storage_of


class Saved(NamedTuple):
    """Operands of one node of Dynamo's graph."""

    kept: set[Node]
    """Eager mode saves these."""
    needed: set[Node]
    """The node's gradients depend on the values of these."""


def _is_max_bag(op: Node) -> bool:
    return named_arguments(op.target, op.args, op.kwargs).get("mode") in (2, "max")


def _tensors_saved_by(step: Step, values: dict[Node, torch.Tensor]) -> list[torch.Tensor]:
    saved: list[torch.Tensor] = []
    # The hook keeps nothing in the graph, which is never run backwards.
    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(saved.append, torch.clone):
        for op in step.ops:
            for item in op.all_input_nodes:
                if item.target is operator.getitem and item.args[0] in values:
                    values[item] = values[item.args[0]][item.args[1]]
                values.setdefault(item, example_of(item))
            args, kwargs = map_arg((op.args, op.kwargs), values.__getitem__)
            values[op] = op.target(*args, **kwargs)
    return saved


class Saving:
    def __init__(self, steps: Mapping[Node, Step]) -> None:
        self._steps = steps
        self._saved_by = functools.cache(self._ask_autograd)
        self._owners: dict[Node, Node] = {}
        for node, step in steps.items():
            source = step.viewed or step.written
            self._owners[node] = self._owners[source] if source else node
        # Memory that the caller has, or that something in the graph may write or hand out.
        self._exposed: set[Node] = set()
        for node, step in steps.items():
            if step.is_opaque or not node.op.startswith("call"):
                self._exposed.update(self._owners[x] for x in (node, *node.all_input_nodes))
            elif step.written and not self.updates_a_private_value(node):
                self._exposed.add(self._owners[node])

    def updates_a_private_value(self, node: Node) -> bool:
        """Nothing else has seen what it overwrites, so its result might as well be a new tensor."""
        source = self._steps[node].written
        if source is None or len(source.users) > 1:
            return False
        step = self._steps[source]
        if step.written:
            return self.updates_a_private_value(source)
        return source.op.startswith("call") and not step.is_opaque and not step.viewed

    def _ask_autograd(self, node: Node) -> Saved:
        step = self._steps[node]
        operands = [each for each in node.all_input_nodes if is_plain(example_of(each))]
        if step.viewed or not example_of(node).requires_grad:
            return Saved(set(), set())
        with on_fakes(example_of(node)), torch.inference_mode(False):
            leaves = {
                each: (x := example_of(each)).new_empty(x.shape).requires_grad_(x.requires_grad)
                for each in operands
            }
            values = {self._steps[each].result: leaf for each, leaf in leaves.items()}
            saved = _tensors_saved_by(step, values)
        kept = {x for x in operands for t in saved if leaves[x] is t or leaves[x] is t._base}
        if {storage_of(each) for each in saved} <= {storage_of(x) for x in leaves.values()}:
            return Saved(kept, kept)
        # What it saves of its own may come from any operand. A bag's bookkeeping is the exception.
        tables = {table_of(op) for op in step.ops if not _is_max_bag(op)}
        return Saved(kept, kept | {x for x in operands if self._steps[x].result not in tables})

    def plan(self, group: Sequence[Node]) -> tuple[set[Node], set[Node]]:
        """The inputs whose values the group's gradients need, and those of them to copy."""
        needed: set[Node] = set()
        recomputed_from: set[Node] = set()
        for node in reversed(group):
            saved = self._saved_by(node)
            is_recomputed = node in needed and not self._steps[node].viewed
            if is_recomputed or node in recomputed_from:
                recomputed_from.update(node.all_input_nodes)
            recomputed_from |= saved.needed - saved.kept
            needed |= set(node.all_input_nodes) if node in needed else saved.needed
        inputs = {each for each in needed.difference(group) if is_plain(example_of(each))}
        return inputs, {x for x in inputs & recomputed_from if self._owners[x] in self._exposed}

    def copies_a_table(self, group: Sequence[Node]) -> bool:
        tables = {table_of(op) for node in group for op in self._steps[node].ops} - {None}
        return bool(tables) and any(self._steps[x].result in tables for x in self.plan(group)[1])
