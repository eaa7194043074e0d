"""A backward function's outputs as PyTorch's gradients, sparse ones included."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._gradients import Invocation
from .._table_functions import table_gradients


def to_gradients(found: Sequence[Any], tensors: Sequence[Any]) -> list[Tensor | None]:
    """Makes a sparse tensor of each pair of rows and values."""

    def assemble(rows: Tensor, values: Tensor, table: Tensor) -> Tensor:
        return torch.sparse_coo_tensor(
            rows[None], values, table.shape, is_coalesced=True, check_invariants=False
        )

    return [
        assemble(each[0], each[1], tensor) if isinstance(each, tuple) else each
        for each, tensor in zip(found, tensors, strict=True)
    ]


def find_gradients(
    invocation: Invocation, tensors: Sequence[Tensor], needs: Sequence[bool], grad: Tensor
) -> list[Tensor | None]:
    if invocation.name == "embedding_bag_collection" and invocation.by_name(tensors)["sparse"]:
        return to_gradients(_of_sparse_collection(invocation, tensors, needs, grad), tensors)
    return to_gradients(invocation.gradients(tensors, needs, grad), tensors)


def _of_sparse_collection(
    invocation: Invocation, tensors: Sequence[Tensor], needs: Sequence[bool], grad: Tensor
) -> list[Any]:
    """The tables share one buffer. A backward function would give each room for all the ids."""
    table_places = invocation.by_name(range(len(tensors)))["tables"]
    others = list(needs)
    for place in table_places:
        others[place] = False
    found = invocation.gradients(tensors, others, grad) if any(others) else [None] * len(needs)
    if others == list(needs):
        return found
    given = invocation.by_name(tensors)
    del given["sparse"], given["out"]
    rows, values, bounds = table_gradients(**given, grad=grad)
    ends = bounds.tolist()
    for place, begin, end in zip(table_places, ends, ends[1:], strict=False):
        if needs[place]:
            table = tensors[place]
            own = values[begin:end, : table.shape[1]].to(table.dtype).contiguous()
            # PyTorch takes the stride for the width, even that of a single row.
            found[place] = rows[begin:end], own.view(-1).view(own.shape)
    return found
