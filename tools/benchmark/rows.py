"""The rows of the race."""

from dataclasses import dataclass
from functools import partial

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

# Made on demand, since some take gigabytes. A peer finds its own form of a job by the function.
Recipe = partial[Workload]


@dataclass
class Row:
    # Without one, it is the job of this name in `recommender_jobs`.
    recipe: Recipe | None
    # The ratio that it is meant to reach.
    target: float | None = None


IMAGES = (8, 256, 56, 56)
ROWS = {
    "bag-cached": Row(partial(bag, "sum", 20_000, 64, 2048, 20), 1.0),
    "bag-dram": Row(partial(bag, "sum", 4_000_000, 128, 2048, 40), 1.1),
    "bag-bf16": Row(partial(bag, "sum", 4_000_000, 128, 2048, 40, torch.bfloat16), 1.1),
    "bag-mean": Row(partial(bag, "mean", 1_000_000, 100, 2048, 40), 1.1),
    "bag-max": Row(partial(bag, "max", 1_000_000, 64, 2048, 20), 25),
    "bag-int8": Row(None, 1.2),
    "bag-int4": Row(None, 1.2),
    "bag-one-request": Row(partial(bag, "sum", 100_000, 64, 16, 20), 2),
    "bag-sgd": Row(None, 3),
    "dlrm": Row(None, 1.3),
    "dlrm-16": Row(None, 3),
    "dlrm-adagrad": Row(None, 1.3),
    "bert-embed": Row(partial(bert_embed, 32, 128, 768), 3),
    "ln-decode": Row(partial(layer_norm, 8, 768), 2.5),
    "ln-cached": Row(partial(layer_norm, 512, 768), 2),
    "ln-dram": Row(partial(layer_norm, 16384, 1024), 1.25),
    "ln-bf16": Row(partial(layer_norm, 4096, 4096, torch.bfloat16), 2.5),
    "ln-backward": Row(partial(layer_norm_backward, 4096, 1024), 1.5),
    "add-rms-bf16": Row(partial(add_rms_norm, 2048, 4096, torch.bfloat16), 1.6),
    "group-norm": Row(partial(group_norm, IMAGES, 32), 1.3),
    "group-norm-last": Row(partial(group_norm, (8, 56, 56, 256), 32, last=True), 1.3),
    "zeropad1d": Row(partial(pad, "constant", (64, 256, 1000), 1, 3), 1.0),
    "zeropad3d": Row(partial(pad, "constant", (4, 32, 16, 56, 56), 3, 1), 1.5),
    "reflect2d": Row(partial(pad, "reflect", (8, 64, 56, 56), 2, 3), 1.8),
    "block-diag-many": Row(partial(block_diag, 64, 8), 3),
    "block-diag-big": Row(partial(block_diag, 8, 512), 1.0),
    "tril": Row(partial(tril, (64, 512, 512)), 1.0),
    "causal-softmax": Row(partial(causal_softmax, (12, 1024, 1024)), 3),
    "hsigmoid": Row(partial(hsigmoid, 4096, 128, 1_000_000), 3),
    "hsigmoid-backward": Row(partial(hsigmoid_backward, 4096, 128, 1_000_000), 3),
    "rank-8x8": Row(partial(matrix_rank, 4096, 8), 10),
    "rank-32x32": Row(partial(matrix_rank, 256, 32), 4),
    "rank-512": Row(partial(matrix_rank, 1, 512), 1.0),
    "instance-norm": Row(partial(group_norm, (8, 64, 56, 56), None)),
    "vector-norm": Row(partial(vector_norm, 4096, 768)),
    "normalize": Row(partial(normalize, 4096, 768)),
    "two-tables": Row(partial(two_tables, 4096, 768)),
    "group-norm-backward": Row(partial(group_norm_backward, IMAGES, 32)),
    "softmax-backward": Row(partial(causal_softmax_backward, (12, 1024, 1024)), 1.5),
    "reflect2d-backward": Row(partial(reflect_backward, (8, 64, 56, 56), 3)),
    "bag-sparse-backward": Row(partial(bag_backward, 1_000_000, 128, 2048, 20, sparse=True)),
    "bag-skewed-backward": Row(
        partial(bag_backward, 1_000_000, 128, 2048, 20, sparse=True, skew=True)
    ),
    "bag-dense-backward": Row(partial(bag_backward, 100_000, 128, 2048, 20, sparse=False)),
}
