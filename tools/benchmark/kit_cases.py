"""What the device kit compiles, checks and races."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import torch

import kit_peers
from backward_workloads import (
    bag_backward,
    causal_softmax_backward,
    group_norm_backward,
    layer_norm_backward,
    reflect_backward,
)
from hsigmoid_workloads import hsigmoid, hsigmoid_backward
from model_workloads import (
    attention,
    attention_backward,
    encoder,
    jagged,
    product,
    row_products,
    transpose,
)
from table_workloads import bag_sgd, collection, packed_bag
from workloads import (
    Workload,
    add_rms_norm,
    bag,
    bag_norm,
    bert_embed,
    block_diag,
    causal_softmax,
    group_norm,
    layer_norm,
    layer_norm_of_images,
    matrix_rank,
    normalize,
    pad,
    tril,
    two_tables,
    vector_norm,
)

f16, bf16, f32, f64 = torch.float16, torch.bfloat16, torch.float32, torch.float64

# Beside the compiler's own choice. Each is a value of `--schedule`.
STREAM = ("vectors=2", "vectors=8", "block=256", "registers=-1")
GATHER = ("in-flight=4", "in-flight=16", "vectors=2", "block=256", "registers=-1")
TILE = ("in-flight=8",)


@dataclass
class Case:
    make: Callable[[], Workload]
    # A case without these is checked, but not raced.
    schedules: tuple[str, ...] = ()
    rivals: kit_peers.Rivals = lambda _: ()
    # It is then also raced as the Python package compiles it.
    may_be_open: bool = True


def with_open_sizes(make: Callable[[], Workload]) -> Workload:
    workload = make()
    return replace(workload, graph=re.sub(r"(?<=[<x])\d+(?=x)", "?", workload.graph))


def races(shrink: int) -> dict[str, Case]:
    """Each moves 256 MB or more, unless its name says `small`. `shrink` divides the batches."""

    def n(count: int) -> int:
        return max(count // shrink, 2)

    streams = {
        "ln-128": partial(layer_norm, n(1 << 20), 128),
        "ln-768": partial(layer_norm, n(131072), 768),
        "ln-1024": partial(layer_norm, n(65536), 1024),
        "ln-4096-bf16": partial(layer_norm, n(32768), 4096, bf16),
        "ln-16384-bf16": partial(layer_norm, n(8192), 16384, bf16),
        "ln-65536": partial(layer_norm, n(2048), 65536),
        "ln-1031": partial(layer_norm, n(65536), 1031),
        "ln-1031-bf16": partial(layer_norm, n(131072), 1031, bf16),
        "ln-3-axes": partial(layer_norm_of_images, (n(8192), 8, 28, 28)),
        "add-rms-bf16": partial(add_rms_norm, n(16384), 4096, bf16),
        "bert-embed": partial(bert_embed, n(256), 512, 768),
        "bert-embed-small": partial(bert_embed, n(32), 128, 768),
        "zeropad1d": partial(pad, "constant", (n(256), 256, 1000), 1, 3),
        "zeropad1d-bf16": partial(pad, "constant", (n(512), 256, 1000), 1, 3, bf16),
        "zeropad3d": partial(pad, "constant", (n(64), 32, 16, 56, 56), 3, 1),
        "reflect2d": partial(pad, "reflect", (n(512), 64, 56, 56), 2, 3),
        "tril": partial(tril, (n(256), 512, 512)),
        "tril-bf16": partial(tril, (n(64), 2048, 2048), bf16),
        "causal-softmax": partial(causal_softmax, (n(96), 1024, 1024)),
        "group-norm": partial(group_norm, (n(64), 256, 56, 56), 32),
        "group-norm-last": partial(group_norm, (n(64), 56, 56, 256), 32, last=True),
        "ln-backward": partial(layer_norm_backward, n(65536), 1024),
        "softmax-backward": partial(causal_softmax_backward, (n(96), 1024, 1024)),
        "block-diag": partial(block_diag, 8, n(1536)),
    }
    gathers = {
        "bag-dram": partial(bag, "sum", n(4_000_000), 128, n(32768), 40),
        "bag-bf16": partial(bag, "sum", n(4_000_000), 128, n(65536), 40, bf16),
        "bag-mean": partial(bag, "mean", n(4_000_000), 100, n(32768), 40),
        "bag-max": partial(bag, "max", n(8_000_000), 64, n(131072), 20),
        "bag-norm": partial(bag_norm, n(4_000_000), 128, n(32768), 40),
        "bag-int8": partial(packed_bag, 8, n(8_000_000), 128, n(65536), 40),
        "bag-int4": partial(packed_bag, 4, n(8_000_000), 128, n(131072), 40),
        "bag-collection": partial(collection, 26, n(500_000), 128, n(8192), 8),
        "bag-sgd": partial(bag_sgd, n(4_000_000), 128, n(32768), 40),
        "bag-sgd-zipf": partial(bag_sgd, n(4_000_000), 128, n(32768), 40, skew=True),
        "bag-small": partial(bag, "sum", n(4_000_000), 128, n(2048), 40),
    }
    rivals: dict[str, kit_peers.Rivals] = {
        "bag-dram": kit_peers.of_bags,
        "bag-small": kit_peers.of_bags,
        "bag-int8": partial(kit_peers.of_packed_bags, 8),
        "bag-int4": partial(kit_peers.of_packed_bags, 4),
        "bag-collection": kit_peers.of_collection,
        "bag-sgd": kit_peers.of_step,
        "bag-sgd-zipf": kit_peers.of_step,
    }
    tiles = {
        "transpose": partial(transpose, n(8192), 8192),
        "row-products": partial(row_products, n(262144), 256),
        "product-small": partial(product, n(4096), 1024, 1024),
        "attention-small": partial(attention, n(384), 256, 64),
        "encoder-small": partial(encoder, 6, n(512), 12, 384),
    }
    cases = {name: Case(make, STREAM) for name, make in streams.items()}
    cases |= {name: Case(make, GATHER) for name, make in gathers.items()}
    cases |= {name: replace(cases[name], rivals=each) for name, each in rivals.items()}
    return cases | {name: Case(make, TILE, may_be_open=False) for name, make in tiles.items()}


def checks() -> dict[str, Case]:
    """Every family at widths for part of a warp, a warp and a block, with fixed and open sizes."""
    cases = {}
    for width, dtype in ((3, f32), (40, f16), (100, f64), (263, bf16), (2048, f32), (20011, f32)):
        families = {
            "ln": partial(layer_norm, 37, width, dtype),
            "add-rms": partial(add_rms_norm, 37, width, dtype),
            "bag-max": partial(bag, "max", 50, width, 37, 11, dtype),
            "bag-norm": partial(bag_norm, 50, width, 37, 11),
            "circular": partial(pad, "circular", (3, 5, 7, width), 2, 2, dtype),
            "tril": partial(tril, (2, 70, width), dtype),
        }
        for family, make in families.items():
            cases[f"check-{family}-{width}"] = Case(make)
            cases[f"check-{family}-{width}-open"] = Case(partial(with_open_sizes, make))
    others = {
        "block-diag": partial(block_diag, 900, 3),
        "causal-softmax": partial(causal_softmax, (2, 70, 263)),
        "softmax-backward": partial(causal_softmax_backward, (2, 70, 263)),
        "group-norm-last": partial(group_norm, (3, 9, 70, 24), 4, last=True),
        "group-norm-backward": partial(group_norm_backward, (3, 24, 9, 70), 4),
        "ln-backward": partial(layer_norm_backward, 700, 263),
        "bag-dense-backward": partial(bag_backward, 5000, 40, 700, 11, sparse=False),
        "bag-sparse-backward": partial(bag_backward, 70000, 40, 700, 11, sparse=True, skew=True),
        "bag-int8": partial(packed_bag, 8, 50, 37, 70, 11),
        "bag-int4": partial(packed_bag, 4, 50, 38, 70, 11),
        "bag-collection": partial(collection, 5, 50, 40, 70, 3),
        "bag-sgd": partial(bag_sgd, 5000, 40, 700, 11, skew=True),
        "hsigmoid": partial(hsigmoid, 70, 40, 1000),
        "hsigmoid-backward": partial(hsigmoid_backward, 70, 40, 1000),
        "group-norm": partial(group_norm, (3, 24, 9, 70), 4),
        "group-norm-open": partial(with_open_sizes, partial(group_norm, (3, 24, 9, 70), 4)),
        "reflect-backward": partial(reflect_backward, (3, 5, 9, 70), 2),
        "vector-norm": partial(vector_norm, 37, 263),
        "normalize": partial(normalize, 37, 263),
        "two-tables": partial(two_tables, 37, 40),
        "jagged": partial(jagged, 37, 9, 40),
        "transpose": partial(transpose, 70, 263),
        "row-products": partial(row_products, 263, 70),
        "product": partial(product, 70, 263, 100),
        "attention": partial(attention, 3, 70, 128),
        "attention-open": partial(with_open_sizes, partial(attention, 3, 70, 40)),
        "attention-backward": partial(attention_backward, 3, 70, 40),
        "encoder": partial(encoder, 2, 70, 4, 64),
        "rank-8x8": partial(matrix_rank, 70, 8),
        "rank-70x70": partial(matrix_rank, 3, 70),
    }
    cases |= {f"check-{name}": Case(make) for name, make in others.items()}
    return cases


def all_cases(shrink: int) -> dict[str, Case]:
    return checks() | races(shrink)
