"""The recommender peers of the device kit, beyond a workload's own."""

import importlib.util
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from workloads import Workload

Job = Callable[[int], object]
"""Takes the number of the call, which picks the input set."""
Rivals = Callable[[Workload], Iterable[tuple[str, Job]]]


def has_fbgemm() -> bool:
    return importlib.util.find_spec("fbgemm_gpu") is not None


def in_turns(call: Callable[[Tensor], object], id_sets: Sequence[Tensor]) -> Job:
    return lambda number: call(id_sets[number % len(id_sets)])


def of_packed_bags(bits: int, workload: Workload) -> Iterator[tuple[str, Job]]:
    ids, table = workload.input_sets[0]
    id_sets = [each[0].flatten().int() for each in workload.input_sets]
    offsets = torch.arange(len(ids) + 1, dtype=torch.int32, device=ids.device) * ids.shape[1]
    name = "byte" if bits == 8 else "4bit"
    pool = getattr(torch.ops.quantized, f"embedding_bag_{name}_rowwise_offsets")
    yield (
        "packed",
        in_turns(lambda own: pool(table, own, offsets, include_last_offset=True), id_sets),
    )
    if has_fbgemm():
        from fbgemm_gpu import split_table_batched_embeddings_ops_inference as inference
        from fbgemm_gpu.split_embedding_configs import SparseType

        kind = SparseType.INT8 if bits == 8 else SparseType.INT4
        places = inference.EmbeddingLocation
        width = (table.shape[1] - bits) * 8 // bits
        batched = inference.IntNBitTableBatchedEmbeddingBagsCodegen(
            [("", len(table), width, kind, places.DEVICE if table.is_cuda else places.HOST)],
            device=table.device,
            output_dtype=SparseType.FP32,
        )
        batched.fill_random_weights()
        yield "fbgemm", in_turns(lambda own: batched(own, offsets), id_sets)


def batched_tables(tables: Sequence[Tensor]) -> Any:
    from fbgemm_gpu import split_table_batched_embeddings_ops_training as training
    from fbgemm_gpu.split_embedding_configs import EmbOptimType

    place = training.EmbeddingLocation.HOST, training.ComputeDevice.CPU
    if tables[0].is_cuda:
        place = training.EmbeddingLocation.DEVICE, training.ComputeDevice.CUDA
    return training.SplitTableBatchedEmbeddingBagsCodegen(
        [(*table.shape, *place) for table in tables], optimizer=EmbOptimType.EXACT_SGD
    )


def of_bags(workload: Workload) -> Iterator[tuple[str, Job]]:
    ids, table, starts = workload.input_sets[0]
    offsets = torch.cat([starts, starts.new_tensor([len(ids)])])
    return of_tables([table], [each[0] for each in workload.input_sets], offsets)


def of_collection(workload: Workload) -> Iterator[tuple[str, Job]]:
    _, offsets, *tables = workload.input_sets[0]
    id_sets = [each[0] for each in workload.input_sets]
    return of_tables(tables, id_sets, offsets)


def of_tables(
    tables: Sequence[Tensor], id_sets: list[Tensor], offsets: Tensor
) -> Iterator[tuple[str, Job]]:
    if has_fbgemm():
        batched = torch.no_grad()(batched_tables(tables).forward)
        yield "fbgemm", in_turns(lambda own: batched(own, offsets), id_sets)


def of_step(workload: Workload) -> Iterator[tuple[str, Job]]:
    """Only the backward pass is timed, which takes the step."""
    if not has_fbgemm():
        return
    table, _, offsets, grad = workload.input_sets[0]
    batched = batched_tables([table])
    pooled = [batched(each[1], offsets) for each in workload.input_sets]
    yield "fbgemm", in_turns(lambda own: own.backward(grad, retain_graph=True), pooled)
