"""Backward jobs. Sluice computes again what it needs of the forward pass; a peer is handed that."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from workloads import Workload, bag, causal_softmax, group_norm, layer_norm, pad, skewed_ids

aten = torch.ops.aten


def backward_of(forward: Workload, gradients: str, grad_shape: Sequence[int]) -> Workload:
    """It still has the forward peer."""
    grad = torch.randn(grad_shape)
    return replace(
        forward,
        input_sets=[[*inputs, grad] for inputs in forward.input_sets],
        read_bytes=forward.read_bytes + grad.nbytes,
        gathered=None,
        gradients=tuple(gradients.split()),
    )


def trim_sparse(results: list[Tensor]) -> list[Tensor]:
    """For results that end with a sparse gradient."""
    *others, rows, values, count = results
    return [*others, rows[: int(count)], values[: int(count)]]


def layer_norm_backward(height: int, width: int) -> Workload:
    def saved(x: Tensor, scale: Tensor, bias: Tensor, _: Tensor) -> Sequence[Tensor]:
        return list(aten.native_layer_norm(x, [width], scale, bias, 1e-5)[1:])

    def peer(x: Tensor, scale: Tensor, bias: Tensor, grad: Tensor, *kept: Tensor) -> Tensor:
        return aten.native_layer_norm_backward(grad, x, [width], *kept, scale, bias, [True] * 3)

    workload = backward_of(layer_norm(height, width), "x scale bias", (height, width))
    return replace(workload, peer=peer, saved=saved)


def group_norm_backward(shape: Sequence[int], groups: int) -> Workload:
    sizes = (shape[0], shape[1], shape[2] * shape[3], groups)

    def saved(x: Tensor, scale: Tensor, bias: Tensor, _: Tensor) -> Sequence[Tensor]:
        return list(aten.native_group_norm(x, scale, bias, *sizes, 1e-5)[1:])

    def peer(x: Tensor, scale: Tensor, _: Tensor, grad: Tensor, *kept: Tensor) -> Tensor:
        return aten.native_group_norm_backward(grad, x, *kept, scale, *sizes, [True] * 3)

    workload = backward_of(group_norm(shape, groups), "x scale bias", shape)
    return replace(workload, peer=peer, saved=saved)


def causal_softmax_backward(shape: Sequence[int]) -> Workload:
    forward = causal_softmax(shape)

    def saved(x: Tensor, _: Tensor) -> Sequence[object]:
        return [forward.peer(*forward.peer_inputs([x]))]

    def peer(x: Tensor, grad: Tensor, y: Tensor) -> Tensor:
        return aten._softmax_backward_data(grad, y, -1, x.dtype)

    workload = backward_of(forward, "x", shape)
    return replace(workload, peer=peer, saved=saved, read_bytes=2 * forward.read_bytes)


def reflect_backward(shape: Sequence[int], amount: int) -> Workload:
    padded = (*shape[:2], *(extent + 2 * amount for extent in shape[2:]))
    workload = backward_of(pad("reflect", shape, 2, amount), "x", padded)
    return replace(
        workload,
        peer=lambda x, grad: aten.reflection_pad2d_backward(grad, x, [amount] * 4),
        read_bytes=workload.input_sets[0][-1].nbytes,
    )


def bag_backward(
    height: int, width: int, bags: int, length: int, sparse: bool, skew: bool = False
) -> Workload:
    workload = backward_of(bag("sum", height, width, bags, length), "table", (bags, width))
    for ids, *_ in workload.input_sets if skew else ():
        ids.copy_(skewed_ids(height, ids.shape))

    def saved(ids: Tensor, table: Tensor, offsets: Tensor, _: Tensor) -> Sequence[Tensor]:
        of_each_id = torch.arange(len(ids)) // length
        return [of_each_id, *aten._embedding_bag(table, ids, offsets, False, 0, sparse)[2:]]

    def peer(ids: Tensor, _: Tensor, offsets: Tensor, grad: Tensor, *kept: Tensor) -> Tensor:
        found = aten._embedding_bag_backward(
            grad, ids, offsets, *kept, height, False, 0, sparse, None
        )
        if not sparse:
            return found
        found = found.coalesce()
        return found.indices()[0], found.values()

    return replace(
        workload,
        graph=workload.graph.replace("offsets %offsets", "offsets %offsets" + " {sparse}" * sparse),
        peer=peer,
        saved=saved,
        trimmed=trim_sparse if sparse else list,
        compiles=not sparse,
        read_bytes=workload.input_sets[0][-1].nbytes,
    )
