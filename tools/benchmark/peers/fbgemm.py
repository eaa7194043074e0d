"""FBGEMM's table-batched module, with one table. It has no maximum and no bf16 table."""

import torch
from fbgemm_gpu import split_table_batched_embeddings_ops_training as training
from torch import Tensor

import workloads
from contenders import Runner, repeat
from peers import Entrant
from rows import Recipe


def start(mode: str, table: Tensor, id_sets: list[Tensor], offsets: Tensor) -> Entrant:
    place = training.EmbeddingLocation.HOST, training.ComputeDevice.CPU
    module = training.SplitTableBatchedEmbeddingBagsCodegen(
        [(*table.shape, *place)], pooling_mode=training.PoolingMode[mode.upper()]
    )
    module.weights_host.data = table.view(-1)
    ends = torch.cat([offsets, torch.tensor([len(id_sets[0])])])
    return Entrant([module(id_sets[0], ends)], repeat(module, [(ids, ends) for ids in id_sets]))


def idle() -> Runner:
    first = torch.zeros(1, dtype=torch.int64)
    return start("sum", torch.zeros(1, 4), [first], first).run


def enter(recipe: Recipe, workload: workloads.Workload) -> Entrant | None:
    if recipe.func is not workloads.bag or recipe.args[0] == "max":
        return None
    _, table, offsets = workload.input_sets[0]
    id_sets = [inputs[0] for inputs in workload.input_sets]
    return start(recipe.args[0], table, id_sets, offsets) if table.itemsize == 4 else None
