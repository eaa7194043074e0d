"""The jobs of a recommender, each for Sluice, FBGEMM's table-batched modules and PyTorch."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from fbgemm_gpu import split_table_batched_embeddings_ops_inference as inference
from fbgemm_gpu import split_table_batched_embeddings_ops_training as training
from fbgemm_gpu.split_embedding_configs import EmbOptimType, SparseType
from torch import Tensor

import sluice
from contenders import Moves, Runner, check, repeat
from turns import take_turns
from workloads import ID_SETS

WIDTH, RATE, ZIPF = 128, 0.01, 1.05
# MLPerf's DLRM-DCNv2, with at most 1M rows in a table.
DLRM_HEIGHTS = [
    *(10**6, 39060, 17295, 7424, 20265, 3, 7122, 1543, 63, 10**6, 10**6, 405282, 10),
    *(2209, 11938, 155, 4, 976, 14, 10**6, 10**6, 10**6, 590152, 12973, 108, 36),
]
DLRM_LENGTHS = [3, 2, 1, 2, 6, 1, 1, 1, 1, 7, 3, 8, 1, 6, 9, 5, 1, 1, 1, 12, 100, 27, 10, 3, 1, 1]
CAPPED_HEIGHTS = [min(each, 100_000) for each in DLRM_HEIGHTS]


@dataclass
class Job:
    """A contender takes the number of a set of ids. Of `peer, way` the best way counts."""

    contenders: Mapping[str, Callable[[int], Any]]
    id_sets: int
    # Runs a contender once, and gives what must be the same for all.
    outcome: Callable[[Callable[[int], Any]], Tensor] = lambda run: run(0)
    moves: Moves | None = None


def measure(job: Job, rounds: int, others: Mapping[str, Runner] | None = None) -> dict[str, float]:
    """All are called from Python, so no overhead is taken off."""
    torch.compiler.reset()
    expected = job.outcome(job.contenders["fbgemm"])
    for name, contender in job.contenders.items():
        check(name, [job.outcome(contender)], [expected])
    turns = [(number,) for number in range(job.id_sets)]
    runners = {name: repeat(call, turns) for name, call in job.contenders.items()}
    times = take_turns({**runners, **(others or {})}, rounds)
    slowest_first = sorted(times.items(), key=lambda each: -each[1])
    return {name.partition(",")[0]: seconds for name, seconds in slowest_first}


class Batches:
    def __init__(
        self, heights: Sequence[int], lengths: Sequence[int], samples: int, is_skewed: bool
    ) -> None:
        # Enough sets that the rows of one have left the cache before its next turn.
        self.count = max(ID_SETS, 2**19 // (samples * sum(lengths)))
        drawn = [
            draw_ids(height, (self.count, samples * length), is_skewed)
            for height, length in zip(heights, lengths, strict=True)
        ]
        self.of_tables = [[each[number] for each in drawn] for number in range(self.count)]
        self.ids = [torch.cat(each) for each in self.of_tables]
        self.offsets = F.pad(torch.tensor(lengths).repeat_interleave(samples).cumsum(0), (1, 0))
        self.own_offsets = [torch.arange(samples) * length for length in lengths]
        self.own_bags = [torch.arange(samples * length) // length for length in lengths]


def draw_ids(height: int, shape: Sequence[int], is_skewed: bool) -> Tensor:
    if not is_skewed:
        return torch.randint(height, shape)
    chances = (torch.arange(1, height + 1, dtype=torch.float64) ** -ZIPF).cumsum(0)
    ranks = torch.searchsorted(chances, torch.rand(shape, dtype=torch.float64) * chances[-1])
    return torch.randperm(height)[ranks]


def packed_bags(bits: int, is_skewed: bool) -> Job:
    height, batches = 4_000_000, Batches([4_000_000], [40], 2048, is_skewed)
    ids, offsets = [each.int() for each in batches.ids], batches.offsets.int()
    table = torch.empty(height, WIDTH * bits // 8 + bits, dtype=torch.uint8)
    for part in table.split(2**18):
        sluice.quantize(torch.rand(len(part), WIDTH), bits, out=part)
    fields = table[:, -bits:].view(torch.float32 if bits == 8 else torch.float16)
    # FBGEMM has its own layout, in which the scale and the bias are always f16.
    fields.copy_(fields.half())
    kind = SparseType.INT8 if bits == 8 else SparseType.INT4
    batched = inference.IntNBitTableBatchedEmbeddingBagsCodegen(
        [("", height, WIDTH, kind, training.EmbeddingLocation.HOST)],
        device="cpu",
        output_dtype=SparseType.FP32,
    )
    batched.initialize_weights()
    ((codes, own_fields),) = batched.split_embedding_weights()
    codes.copy_(table[:, :-bits])
    own_fields.copy_(fields.half().view(torch.uint8))
    name = "byte" if bits == 8 else "4bit"
    eager = getattr(torch.ops.quantized, f"embedding_bag_{name}_rowwise_offsets")
    ours = partial(sluice.embedding_bag, mode="sum", include_last_offset=True, bits=bits)
    contenders = {
        "sluice": lambda k: ours(ids[k], table, offsets),
        "fbgemm": lambda k: batched(ids[k], offsets),
        "eager": lambda k: eager(table, ids[k], offsets, include_last_offset=True),
    }
    return Job(contenders, batches.count)


class Model:
    """All contenders use the tables of FBGEMM's module, and so the same pages."""

    def __init__(
        self, heights: Sequence[int], batches: Batches, optimizer: str, width: int = WIDTH
    ) -> None:
        self.batches, self.optimizer = batches, optimizer
        place = training.EmbeddingLocation.HOST, training.ComputeDevice.CPU
        self.batched = training.SplitTableBatchedEmbeddingBagsCodegen(
            [(height, width, *place) for height in heights],
            optimizer=EmbOptimType(f"exact_{optimizer.replace('rowwise', 'row_wise')}"),
            learning_rate=RATE,
            stochastic_rounding=False,
        )
        self.tables = [each.data.uniform_() for each in self.batched.split_embedding_weights()]
        self.states = [part.data for each in self.batched.split_optimizer_states() for part in each]
        self.grad = torch.randn(len(batches.own_offsets[0]), width * len(heights))

    def moves(self, is_step: bool) -> Moves:
        """A step goes through its rows in order, as Sluice's does."""
        rows = self.batched.weights_host.data.view(-1, self.tables[0].shape[1])
        firsts = [(table.data_ptr() - rows.data_ptr()) // rows[0].nbytes for table in self.tables]
        ids = [torch.cat(list(map(torch.add, each, firsts))) for each in self.batches.of_tables]
        ids = [each.sort().values for each in ids] if is_step else ids
        written = 0 if is_step else self.grad.nbytes
        return Moves(len(ids[0]) * rows[0].nbytes, written, (rows, ids), is_step)

    def pool(self, number: int) -> Any:
        batches = self.batches
        return sluice.embedding_bag_collection(batches.ids[number], self.tables, batches.offsets)

    def update(self, number: int) -> None:
        ids, offsets = self.batches.ids[number], self.batches.offsets
        sluice.update_tables(
            ids, self.tables, offsets, self.grad, RATE, self.optimizer, self.states
        )

    def pool_with_fbgemm(self, number: int) -> Any:
        return self.batched(self.batches.ids[number], self.batches.offsets)

    def pool_each(self, number: int, bag: Callable[..., Any]) -> list[Tensor]:
        parts = zip(
            self.batches.of_tables[number], self.tables, self.batches.own_offsets, strict=True
        )
        return [bag(*each, mode="sum") for each in parts]

    def pool_with_torch(self, number: int) -> Tensor:
        return torch.cat(self.pool_each(number, F.embedding_bag), 1)

    def sparse_gradient(self, number: int, table: int) -> Tensor:
        grad = self.grad[:, table * WIDTH : (table + 1) * WIDTH]
        return torch.sparse_coo_tensor(
            self.batches.of_tables[number][table][None],
            grad.index_select(0, self.batches.own_bags[table]),
            self.tables[table].shape,
            check_invariants=False,
        )

    def rows_after(self, step: Callable[[int], Any]) -> Tensor:
        """What one step makes of the rows that it reads. They are put back."""
        ids = self.batches.of_tables[0]
        places = [*zip(self.tables, ids, strict=True), *zip(self.states, ids, strict=False)]
        before = [tensor[rows] for tensor, rows in places]
        step(0)
        after = torch.cat([table[rows] for table, rows in places[: len(ids)]])
        for (tensor, rows), old in zip(places, before, strict=True):
            tensor[rows] = old
        return after


def dlrm_forward(samples: int, is_skewed: bool) -> Job:
    model = Model(DLRM_HEIGHTS, Batches(DLRM_HEIGHTS, DLRM_LENGTHS, samples, is_skewed), "sgd")
    contenders = {
        "sluice": model.pool,
        "fbgemm": model.pool_with_fbgemm,
        "eager": model.pool_with_torch,
    }
    return Job(contenders, model.batches.count, moves=model.moves(is_step=False))


def capped_forward(lengths: Sequence[int], width: int, is_skewed: bool) -> Job:
    """Much of these tables fits the cache. A bag for each is spared the concatenation."""
    model = Model(CAPPED_HEIGHTS, Batches(CAPPED_HEIGHTS, lengths, 2048, is_skewed), "sgd", width)
    contenders: dict[str, Callable[[int], Any]] = {
        "sluice": model.pool,
        "fbgemm": model.pool_with_fbgemm,
        "eager": model.pool_with_torch,
        "separate": partial(model.pool_each, bag=sluice.embedding_bag),
    }

    def joined(run: Callable[[int], Any]) -> Tensor:
        found = run(0)
        return torch.cat(found, 1) if isinstance(found, list) else found

    return Job(contenders, model.batches.count, joined)


def dlrm_adagrad(is_skewed: bool) -> Job:
    batches = Batches(DLRM_HEIGHTS, DLRM_LENGTHS, 2048, is_skewed)
    model = Model(DLRM_HEIGHTS, batches, "rowwise_adagrad")

    def with_sluice(number: int) -> None:
        model.pool(number)
        model.update(number)

    def with_fbgemm(number: int) -> None:
        with torch.enable_grad():
            model.pool_with_fbgemm(number).backward(model.grad)

    def with_torch(number: int) -> None:
        model.pool_with_torch(number)
        for k, (table, state) in enumerate(zip(model.tables, model.states, strict=True)):
            gradient = model.sparse_gradient(number, k).coalesce()
            rows, sums = gradient.indices()[0], gradient.values()
            state.index_add_(0, rows, sums.square().mean(1))
            table.index_add_(0, rows, sums.mul_(-RATE / (state[rows, None].sqrt() + 1e-8)))

    contenders = {"sluice": with_sluice, "fbgemm": with_fbgemm, "eager": with_torch}
    return Job(contenders, batches.count, model.rows_after)


def bag_sgd(is_skewed: bool, height: int = 1_000_000) -> Job:
    batches = Batches([height], [20], 2048, is_skewed)
    model = Model([height], batches, "sgd")
    (table,), (bags,) = model.tables, batches.own_bags
    with torch.enable_grad():
        pooled = [model.pool_with_fbgemm(number) for number in range(batches.count)]

    def add_rows(table: Tensor, ids: Tensor, grad: Tensor) -> None:
        table.index_add_(0, ids, grad[bags], alpha=-RATE)

    compiled = torch.compile(add_rows, dynamic=False)
    contenders: dict[str, Callable[[int], Any]] = {
        "sluice": model.update,
        "fbgemm": lambda k: pooled[k].backward(model.grad, retain_graph=True),
        "eager, sparse": lambda k: table.add_(model.sparse_gradient(k, 0), alpha=-RATE),
        "eager, index_add": lambda k: add_rows(table, batches.ids[k], model.grad),
        "compiled": lambda k: compiled(table, batches.ids[k], model.grad),
    }
    return Job(contenders, batches.count, model.rows_after, model.moves(is_step=True))


JOBS: dict[str, Callable[[bool], Job]] = {
    "bag-int8": partial(packed_bags, 8),
    "bag-int4": partial(packed_bags, 4),
    "dlrm": partial(dlrm_forward, 2048),
    "dlrm-16": partial(dlrm_forward, 16),
    "dlrm-capped": partial(capped_forward, DLRM_LENGTHS, WIDTH),
    "dlrm-one-id": partial(capped_forward, [1] * len(DLRM_LENGTHS), 16),
    "dlrm-adagrad": dlrm_adagrad,
    "bag-sgd": bag_sgd,
    "bag-sgd-tall": partial(bag_sgd, height=10_000_000),
}
