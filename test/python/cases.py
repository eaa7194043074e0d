"""Calls of each function, with what PyTorch gives for them."""

import torch
import torch.nn.functional as F
from torch.utils._pytree import tree_leaves


def real(*shape, seed=0):
    generator = torch.Generator().manual_seed(seed + sum(shape))
    return torch.randn(shape, generator=generator, dtype=torch.float64)


def causal_softmax(x, diagonal=None):
    rows, columns = x.shape[-2:]
    seen = torch.ones(rows, columns, dtype=bool).tril(
        columns - rows if diagonal is None else diagonal
    )
    return x.masked_fill(~seen, -torch.inf).softmax(-1)


def scaled_embedding(i1, table1, i2=None, table2=None, alpha1=1, alpha2=1):
    return alpha1 * table1[i1] + (0 if i2 is None else alpha2 * table2[i2])


def zero_pad(axes):
    def pad(x, padding, data_format="NC"):
        amounts = [padding] * 2 * axes if isinstance(padding, int) else list(padding)
        return F.pad(x, [0, 0] * (data_format[1] != "C") + amounts)

    return pad


def hsigmoid_loss(x, label, classes, weight, bias=None):
    losses = []
    for row, leaf in zip(x, (label + classes).tolist(), strict=True):
        loss = ((classes - 1).bit_length() - leaf.bit_length() + 1) * torch.tensor(
            2.0
        ).double().log()
        for step in range(leaf.bit_length() - 1):
            node = (leaf >> step + 1) - 1
            logit = row @ weight[node] + (0 if bias is None else bias[node, 0])
            loss = loss + F.softplus(logit) - (leaf >> step & 1) * logit
        losses.append(loss)
    return torch.stack(losses)[:, None]


def group_norm(x, *args, channels_last=False, **kwargs):
    if channels_last:
        return F.group_norm(x.movedim(-1, 1), *args, **kwargs).movedim(1, -1)
    return F.group_norm(x, *args, **kwargs)


def attention(query, key, value, attn_mask=None, offsets=None, **settings):
    if offsets is not None:
        attn_mask = torch.block_diag(*(torch.ones(n, n, dtype=bool) for n in offsets.diff()))
    return F.scaled_dot_product_attention(query, key, value, attn_mask, **settings)


def jagged_to_padded_dense(values, offsets, max_lengths, padding_value=0.0):
    for own, length in reversed(list(zip(offsets, max_lengths, strict=True))):
        ends = [0, 0] * (values.dim() - 1)
        parts = values.split(own.diff().tolist())
        values = torch.stack(
            [F.pad(x, [*ends, 0, length - len(x)], value=padding_value) for x in parts]
        )
    return values


def dense_to_jagged_forward(dense, x_offsets, total_L):
    for own in x_offsets:
        dense = torch.cat([x[:length] for x, length in zip(dense, own.diff(), strict=True)])
    return dense


def pool_segments(input, offsets, mode="mean"):
    return F.embedding_bag(torch.arange(len(input)), input, offsets[:-1], mode=mode)


def embedding_bag_collection(ids, tables, offsets, mode="sum", per_sample_weights=None):
    samples, weights = (len(offsets) - 1) // len(tables), per_sample_weights
    modes = [mode] * len(tables) if isinstance(mode, str) else mode
    parts = []
    for number, (table, own_mode) in enumerate(zip(tables, modes, strict=True)):
        own = offsets[number * samples :][: samples + 1]
        span = slice(own[0], own[-1])
        settings = {
            "mode": own_mode,
            "per_sample_weights": None if weights is None else weights[span],
        }
        parts.append(F.embedding_bag(ids[span], table, own[:-1] - own[0], **settings))
    return torch.cat(parts, 1)


REFERENCES = {
    "embedding_bag_collection": embedding_bag_collection,
    "causal_softmax": causal_softmax,
    "dense_to_jagged_forward": dense_to_jagged_forward,
    "jagged_to_padded_dense": jagged_to_padded_dense,
    "pool_segments": pool_segments,
    "scaled_dot_product_attention": attention,
    "group_norm": group_norm,
    "hsigmoid_loss": hsigmoid_loss,
    "matrix_rank": torch.linalg.matrix_rank,
    "scaled_embedding": scaled_embedding,
    "vector_norm": torch.linalg.vector_norm,
    **{f"zero_pad{axes}d": zero_pad(axes) for axes in (1, 2, 3)},
}

IDS, OFFSETS, TABLE = torch.tensor([3, 1, 4, 1, 5, 0]), torch.tensor([0, 2, 2]), real(7, 5)
BOUNDS = torch.tensor([0, 2, 2, 5, 6])
X, IMAGE = real(3, 4, 9), real(2, 6, 3, 4)
LOW_RANK = real(3, 5, 2) @ real(3, 2, 6)


def case(name, *args, **kwargs):
    return name, args, kwargs


CASES = [
    case("embedding", IDS.view(2, 3), TABLE),
    case("embedding", IDS.int(), TABLE, -6, scale_grad_by_freq=True),
    case("embedding_bag", IDS.view(2, 3), TABLE),
    case("embedding_bag", IDS, TABLE, OFFSETS, mode="max", padding_idx=1),
    case("embedding_bag", IDS, TABLE, OFFSETS, mode="sum", per_sample_weights=real(6)),
    case("embedding_bag", IDS, TABLE, torch.tensor([0, 4, 6]), include_last_offset=True),
    case("embedding_bag_collection", IDS, [TABLE, real(6, 2)], BOUNDS, "mean"),
    case("embedding_bag_collection", IDS, [TABLE], BOUNDS, per_sample_weights=real(6)),
    case("scaled_embedding", IDS, TABLE, alpha1=0.5),
    case("scaled_embedding", IDS, TABLE, IDS % 2, real(2, 5), 2, -1.5),
    case("scaled_dot_product_attention", IMAGE, real(2, 6, 5, 4), real(2, 6, 5, 2), real(3, 5)),
    case(
        "scaled_dot_product_attention",
        IMAGE,
        real(2, 2, 3, 4),
        real(2, 2, 3, 7),
        is_causal=True,
        enable_gqa=True,
    ),
    case("scaled_dot_product_attention", X, X.flip(0), X.flip(1), real(4, 4) > -1, scale=0.5),
    case("scaled_dot_product_attention", real(2, 6, 3), real(6, 3), real(6, 5), offsets=BOUNDS),
    case("jagged_to_padded_dense", real(6, 5), [BOUNDS], [2], -1.5),
    case("jagged_to_padded_dense", IDS, [torch.tensor([0, 1, 4]), BOUNDS], [4, 3]),
    case("dense_to_jagged_forward", real(4, 3, 5), [BOUNDS], 6),
    case("dense_to_jagged_forward", IMAGE, [torch.tensor([0, 1, 4]), BOUNDS], 6),
    case("pool_segments", real(6, 5), BOUNDS),
    case("pool_segments", real(6, 5), BOUNDS.int(), "max"),
    case("pad", X, (1, 2)),
    case("pad", X, [2, -1, 0, 1], value=2.5),
    case("pad", X, (3, 2), "reflect"),
    case("pad", IMAGE, (1, 2, 3, 0), mode="replicate"),
    case("pad", X, (2, 1), "circular"),
    case("zero_pad1d", X, [2, 1]),
    case("zero_pad2d", IMAGE, (1, 0, 2, 3), "NHWC"),
    case("zero_pad3d", IMAGE[None], (1, 0, 2, 3, 0, 1)),
    case("block_diag", real(2, 3), real(4), real(), real(0, 2), real(1, 1)),
    case("tril", X),
    case("triu", X, diagonal=-1),
    case("causal_softmax", X),
    case("causal_softmax", X, 1),
    case("softmax", X, -1),
    case("softmax", IMAGE, 1),
    case("softmax", real(), 0),
    case("sum", X),
    case("sum", X, (0, 2), True),
    case("sum", IDS.int() > 1, 0),
    case("mean", IMAGE, [1, -1]),
    case("prod", X.clamp(min=-2.0).add(2), 1),
    case("amax", X.round(), -1),
    case("amax", IDS.to(torch.uint8) * 50, 0),
    case("amin", IMAGE, (0, 2), keepdim=True),
    case("layer_norm", X, (9,), real(9), real(9, seed=1)),
    case("layer_norm", X, (4, 9), bias=real(4, 9), eps=0.1),
    case("rms_norm", X, (9,)),
    case("rms_norm", X, [4, 9], real(4, 9), 1e-3),
    case("group_norm", IMAGE, 3, real(6), real(6, seed=1)),
    case("group_norm", IMAGE, 2, real(4), channels_last=True),
    case("instance_norm", IMAGE, weight=real(6), eps=1e-2),
    case("vector_norm", X),
    case("vector_norm", X, 1, (0, 2), True),
    case("vector_norm", X, ord=torch.inf, dim=-1),
    case("normalize", X),
    case("normalize", X, 3.0, -1),
    case("hsigmoid_loss", real(6, 5), IDS, 8, TABLE, real(7, 1)),
    case("hsigmoid_loss", real(6, 5), IDS, 6, TABLE[:5]),
    case("matrix_rank", LOW_RANK),
    case(
        "matrix_rank", LOW_RANK, atol=torch.tensor([[1e-9], [1e9]]).double(), rtol=real().abs() * 0
    ),
]
CASE_NAMES = [f"{name}-{number}" for number, (name, _, _) in enumerate(CASES)]


def reference(name):
    return REFERENCES.get(name) or getattr(F, name, None) or getattr(torch, name)


def convert(change, args, kwargs):
    def one(value):
        if isinstance(value, list):
            return [one(each) for each in value]
        return change(value) if isinstance(value, torch.Tensor) else value

    return [one(each) for each in args], {key: one(each) for key, each in kwargs.items()}


def with_gradients(args, kwargs):
    """Copies of the arguments, and the float tensors among them."""
    args, kwargs = convert(lambda x: x.clone().requires_grad_(x.is_floating_point()), args, kwargs)
    leaves = [x for x in tree_leaves((args, kwargs)) if getattr(x, "requires_grad", False)]
    return args, kwargs, leaves
