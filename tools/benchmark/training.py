"""Times the optimisers against PyTorch's, and a sharded step against TorchRec's."""

import argparse
import logging
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torchrec
from torch import nn
from torch.distributed.optim import _apply_optimizer_in_backward
from torchrec.distributed import DistributedModelParallel, sharding_plan
from torchrec.distributed.embeddingbag import EmbeddingBagCollectionSharder
from torchrec.distributed.types import ShardingPlan

import sluice.torch as st
from contenders import repeat
from machine import cpu_name, restart_with_peer_settings
from recommender_jobs import CAPPED_HEIGHTS, DLRM_LENGTHS, RATE, Batches
from turns import take_turns

OPTIMIZERS = {
    "SGD": (st.optim.SGD, torch.optim.SGD),
    "Adagrad": (st.optim.Adagrad, torch.optim.Adagrad),
    "Adam": (st.optim.Adam, torch.optim.SparseAdam),
}
PROCESSES, SHARDED_WIDTH = 2, 64


def print_row(names: Sequence[Any], ours: float, theirs: float) -> None:
    cells = [*map(str, names), f"{1e6 * ours:.0f}", f"{1e6 * theirs:.0f}", f"{theirs / ours:.2f}"]
    print(f"| {' | '.join(cells)} |", flush=True)


def time_optimizer(name: str, is_skewed: bool, rounds: int) -> dict[str, float]:
    """On the gradients of a sequence recommender's `nn.Embedding`: 128 histories of 50 items."""
    table = nn.Embedding(100_000, 64, sparse=True)
    batches = Batches([table.num_embeddings], [50], 128, is_skewed)
    grads = [torch.autograd.grad(table(ids).square().sum(), table.weight) for ids in batches.ids]

    def stepper(optimizer: Any) -> Callable[[Any], None]:
        def step(grad: Any) -> None:
            table.weight.grad = grad
            optimizer.step()

        return step

    ours, theirs = (stepper(kind(table.parameters(), 1e-4)) for kind in OPTIMIZERS[name])
    return take_turns({"sluice": repeat(ours, grads), "eager": repeat(theirs, grads)}, rounds)


def shard_with_torchrec(owners: dict[str, int | None]) -> Any:
    configs = [
        torchrec.EmbeddingBagConfig(height, SHARDED_WIDTH, name, feature_names=[name])
        for name, height in zip(owners, CAPPED_HEIGHTS, strict=True)
    ]
    tables = torchrec.EmbeddingBagCollection(configs, device=torch.device("meta"))
    _apply_optimizer_in_backward(torchrec.optim.RowWiseAdagrad, tables.parameters(), {"lr": RATE})
    sharder = EmbeddingBagCollectionSharder()
    ways = {name: sharding_plan.table_wise(rank=owner) for name, owner in owners.items()}
    plan = sharding_plan.construct_module_sharding_plan(
        tables, ways, sharder, PROCESSES, PROCESSES, "cpu"
    )
    return DistributedModelParallel(
        nn.Sequential(tables),
        device=torch.device("cpu"),
        plan=ShardingPlan({"0": plan}),
        sharders=[sharder],
    )


def time_sharded_steps(samples: int, lengths: Sequence[int], rounds: int) -> list[float]:
    """Both put each table on the same process. A turn has a fixed count, as all must agree."""
    configs = [st.TableConfig(f"t{k}", n, SHARDED_WIDTH) for k, n in enumerate(CAPPED_HEIGHTS)]
    ours = st.ShardedEmbeddingBagCollection(configs, "rowwise_adagrad", RATE)
    theirs = shard_with_torchrec(ours.owners)
    batches, grad = (
        Batches(CAPPED_HEIGHTS, lengths, samples, True),
        torch.randn(samples, sum(ours.feature_widths)),
    )
    pools: Sequence[Any] = ours, lambda keyed: theirs(keyed).values()
    times: list[list[float]] = [[], []]
    for _ in range(rounds):
        for pool, own in zip(pools, times, strict=True):
            sizes = batches.offsets.diff()
            keyed = [
                torchrec.KeyedJaggedTensor(ours.feature_names, ids, None, sizes)
                for ids in batches.ids[:8]
            ]
            dist.barrier()
            start = time.perf_counter()
            for each in keyed:
                pool(each).backward(grad)
            own.append((time.perf_counter() - start) / len(keyed))
    return [statistics.median(each) for each in times]


def race_sharded(rank: int, store: Path, rounds: int) -> None:
    logging.disable(logging.WARNING)
    torch.set_num_threads(1)
    torch.manual_seed(rank)
    dist.init_process_group("gloo", store.as_uri(), rank=rank, world_size=PROCESSES)
    for name, lengths in (("MLPerf's", DLRM_LENGTHS), ("one id", [1] * len(DLRM_LENGTHS))):
        for samples in (128, 1024):
            times = time_sharded_steps(samples, lengths, rounds)
            if rank == 0:
                print_row([name, samples], *times)
    dist.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    rounds = parser.parse_args().rounds
    restart_with_peer_settings()
    print(f"{cpu_name()}; PyTorch {torch.__version__}; times in µs\n")
    print("| Optimiser | Ids | Threads | Sluice | PyTorch | Over PyTorch |")
    print("| --- | --- | ---: | ---: | ---: | ---: |")
    for name in OPTIMIZERS:
        for ids in ("uniform", "Zipf"):
            for threads in (1, 2):
                torch.set_num_threads(threads)
                print_row(
                    [name, ids, threads], *time_optimizer(name, ids == "Zipf", rounds).values()
                )
    print("\n| Bags | Samples of each process | Sluice | TorchRec | Over TorchRec |")
    print("| --- | ---: | ---: | ---: | ---: |", flush=True)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(race_sharded, (Path(folder, "store"), rounds), PROCESSES)


if __name__ == "__main__":
    main()
