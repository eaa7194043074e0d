"""What each op means, in f64 and plain loops. It shares nothing with the compiler."""

import itertools

import numpy as np


def wide(x):
    return None if x is None else np.asarray(x).astype(np.float64)


def renormed(row, max_norm, norm_type):
    if max_norm is None or row.size == 0:
        return row
    norm = np.linalg.norm(row, norm_type)
    return row * (max_norm / (norm + 1e-7)) if norm > max_norm else row


def embedding(table, ids, max_norm=None, norm_type=2.0, zeroed_id=None):
    source = table if max_norm is None else wide(table)
    result = np.zeros((*ids.shape, table.shape[1]), source.dtype)
    for position in np.ndindex(ids.shape):
        if zeroed_id is None or ids[position] != zeroed_id % len(table):
            result[position] = renormed(source[ids[position]], max_norm, norm_type)
    return result


def embedding_bag(
    mode,
    table,
    ids,
    offsets=None,
    weights=None,
    include_last_offset=False,
    padding_idx=None,
    max_norm=None,
    norm_type=2.0,
):
    if offsets is None:
        bounds = [b * ids.shape[1] for b in range(len(ids) + 1)]
    else:
        bounds = list(offsets) + ([] if include_last_offset else [len(ids)])
    ids, table = ids.ravel(), wide(table)
    weights = np.ones(len(ids)) if weights is None else wide(weights).ravel()
    result = np.zeros((len(bounds) - 1, table.shape[1]))
    for bag, (begin, end) in enumerate(itertools.pairwise(bounds)):
        rows = [
            weights[p] * renormed(table[ids[p]], max_norm, norm_type)
            for p in range(begin, end)
            if padding_idx is None or ids[p] != padding_idx % len(table)
        ]
        if not rows:
            continue
        if mode == "max":
            result[bag] = rows[0]
            for row in rows:
                result[bag] = np.where(row > result[bag], row, result[bag])
        else:
            result[bag] = sum(rows) / (len(rows) if mode == "mean" else 1)
    return result


def pad_source(mode, position, extent, low, high):
    """The input position that an output position reads, or None for the fill."""
    source = position - low
    if mode == "circular":
        first = max(-low, 0)
        return first + (source - first) % (extent - first - max(-high, 0))
    if 0 <= source < extent:
        return source
    if mode == "reflect":
        return -source if source < 0 else 2 * (extent - 1) - source
    if mode == "replicate":
        return 0 if source < 0 else extent - 1
    return None


def pad(mode, x, low, high, fill=0):
    axes = list(zip(x.shape, low, high, strict=True))
    result = np.full([sum(axis) for axis in axes], fill, x.dtype)
    for position in np.ndindex(result.shape):
        source = tuple(pad_source(mode, p, *axis) for p, axis in zip(position, axes, strict=True))
        if None not in source:
            result[position] = x[source]
    return result


def block_diag(*blocks):
    blocks = [np.atleast_2d(block) for block in blocks]
    result = np.zeros(np.sum([block.shape for block in blocks], axis=0), blocks[0].dtype)
    row = column = 0
    for block in blocks:
        result[row : row + block.shape[0], column : column + block.shape[1]] = block
        row, column = row + block.shape[0], column + block.shape[1]
    return result


def triangle(op, x, diagonal=0):
    result = np.zeros_like(x)
    for i, j in np.ndindex(x.shape[-2:]):
        if (j - i <= diagonal) if op == "tril" else (j - i >= diagonal):
            result[..., i, j] = x[..., i, j]
    return result


def _normalize(x, scale, bias, axis, eps, centred):
    x = wide(x)
    axes = tuple(range(axis % x.ndim, x.ndim))
    row_shape = x.shape[axes[0] :]
    count = np.prod(row_shape, dtype=np.float64)
    with np.errstate(all="ignore"):
        mean = x.sum(axes, keepdims=True) / max(count, 1) if centred else np.zeros(())
        variance = ((x - mean) ** 2).sum(axes, keepdims=True) / count
        rstd = 1 / np.sqrt(variance + eps)
        y = (x - mean) * rstd
        if scale is not None:
            y = y * wide(scale).reshape(row_shape)
        if bias is not None:
            y = y + wide(bias).reshape(row_shape)
    return y, *(np.broadcast_to(s, rstd.shape).squeeze(axes) for s in (mean, rstd, variance))


def layer_norm(x, scale=None, bias=None, axis=-1, eps=1e-5):
    """Gives y, mean, rstd and variance."""
    return _normalize(x, scale, bias, axis, eps, centred=True)


def rms_norm(x, scale=None, axis=-1, eps=1e-6):
    """Gives y and rstd."""
    y, _, rstd, _ = _normalize(x, scale, None, axis, eps, centred=False)
    return y, rstd
