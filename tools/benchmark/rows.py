"""The rows of the race."""

from collections.abc import Callable

import torch

from backward_workloads import (
    bag_backward,
    causal_softmax_backward,
    group_norm_backward,
    layer_norm_backward,
    reflect_backward,
)
from hsigmoid_workloads import hsigmoid, hsigmoid_backward
from workloads import (
    Workload,
    add_rms_norm,
    bag,
    bert_embed,
    block_diag,
    causal_softmax,
    group_norm,
    layer_norm,
    matrix_rank,
    normalize,
    pad,
    tril,
    two_tables,
    vector_norm,
)

# Made on demand, since some take gigabytes.
WORKLOADS: dict[str, Callable[[], Workload]] = {
    "bag-cached": lambda: bag("sum", 20_000, 64, 2048, 20),
    "bag-dram": lambda: bag("sum", 4_000_000, 128, 2048, 40),
    "bag-bf16": lambda: bag("sum", 4_000_000, 128, 2048, 40, torch.bfloat16),
    "bag-mean": lambda: bag("mean", 1_000_000, 100, 2048, 40),
    "bag-max": lambda: bag("max", 1_000_000, 64, 2048, 20),
    "bag-one-request": lambda: bag("sum", 100_000, 64, 16, 20),
    "bert-embed": lambda: bert_embed(32, 128, 768),
    "ln-decode": lambda: layer_norm(8, 768),
    "ln-cached": lambda: layer_norm(512, 768),
    "ln-dram": lambda: layer_norm(16384, 1024),
    "ln-bf16": lambda: layer_norm(4096, 4096, torch.bfloat16),
    "add-rms-bf16": lambda: add_rms_norm(2048, 4096, torch.bfloat16),
    "zeropad1d": lambda: pad("constant", (64, 256, 1000), 1, 3),
    "zeropad3d": lambda: pad("constant", (4, 32, 16, 56, 56), 3, 1),
    "reflect2d": lambda: pad("reflect", (8, 64, 56, 56), 2, 3),
    "block-diag-many": lambda: block_diag(64, 8),
    "block-diag-big": lambda: block_diag(8, 512),
    "tril": lambda: tril((64, 512, 512)),
    "causal-softmax": lambda: causal_softmax((12, 1024, 1024)),
    "group-norm": lambda: group_norm((8, 256, 56, 56), 32),
    "group-norm-last": lambda: group_norm((8, 56, 56, 256), 32, last=True),
    "instance-norm": lambda: group_norm((8, 64, 56, 56), None),
    "vector-norm": lambda: vector_norm(4096, 768),
    "normalize": lambda: normalize(4096, 768),
    "two-tables": lambda: two_tables(4096, 768),
    "hsigmoid": lambda: hsigmoid(4096, 128, 1_000_000),
    "rank-8x8": lambda: matrix_rank(4096, 8),
    "rank-32x32": lambda: matrix_rank(256, 32),
    "rank-512": lambda: matrix_rank(1, 512),
    "ln-backward": lambda: layer_norm_backward(4096, 1024),
    "group-norm-backward": lambda: group_norm_backward((8, 256, 56, 56), 32),
    "softmax-backward": lambda: causal_softmax_backward((12, 1024, 1024)),
    "reflect2d-backward": lambda: reflect_backward((8, 64, 56, 56), 3),
    "bag-sparse-backward": lambda: bag_backward(1_000_000, 128, 2048, 20, sparse=True),
    "bag-skewed-backward": lambda: bag_backward(1_000_000, 128, 2048, 20, sparse=True, skew=True),
    "bag-dense-backward": lambda: bag_backward(100_000, 128, 2048, 20, sparse=False),
    "hsigmoid-backward": lambda: hsigmoid_backward(4096, 128, 1_000_000),
}
