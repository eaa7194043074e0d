"""What attention and the jagged ops mean, in f64 and plain loops."""

from itertools import pairwise

import numpy as np

from reference import wide


def attend_once(q, k, v, mask, scale, causal, masked_score, zero_rows):
    scores = q @ k.T * scale
    if mask is not None:
        mask = np.broadcast_to(mask[: len(q), : len(k)], scores.shape)
        bias = np.where(mask, 0, -np.inf) if mask.dtype == bool else wide(mask)
        scores = np.where(bias == -np.inf, masked_score, scores + bias)
    if causal:
        scores = np.where(np.tri(*scores.shape, dtype=bool), scores, -np.inf)
    largest = scores.max(1, keepdims=True, initial=-np.inf)
    powers = np.exp(scores - largest)
    weights = powers / powers.sum(1, keepdims=True)
    zeroed = {"blind": largest == -np.inf, "none": False, "undefined": np.isnan(weights)}
    return np.where(zeroed[zero_rows], 0, weights) @ v


def attention(
    q,
    k,
    v,
    mask=None,
    offsets=None,
    scale=None,
    causal=False,
    masked_score=-np.inf,
    zero_rows="blind",
):
    q, k, v = wide(q), wide(k), wide(v)
    result = np.zeros((*q.shape[:-1], v.shape[-1]))
    scale = max(q.shape[-1], 1) ** -0.5 if scale is None else scale
    spans = [slice(None)] if offsets is None else [slice(*each) for each in pairwise(offsets)]
    for number, span in enumerate(spans):
        for at in np.ndindex(q.shape[:-2]):
            shared = tuple(i * own // n for i, own, n in zip(at, k.shape, q.shape, strict=False))
            own = None
            if mask is not None:
                place = at if offsets is None else (number, *at)
                own = mask[tuple(i % n for i, n in zip(place, mask.shape, strict=False))]
            with np.errstate(invalid="ignore"):
                result[at][span] = attend_once(
                    q[at][span],
                    k[shared][span],
                    v[shared][span],
                    own,
                    scale,
                    causal,
                    masked_score,
                    zero_rows,
                )
    return result


def jagged_to_padded(values, offsets, length, fill=0):
    result = np.full((len(offsets) - 1, length, *values.shape[1:]), fill, values.dtype)
    for row, (begin, end) in zip(result, pairwise(offsets), strict=True):
        row[: end - begin] = values[begin:end][:length]
    return result


def dense_to_jagged(dense, offsets):
    result = np.zeros((offsets[-1], *dense.shape[2:]), dense.dtype)
    for row, (begin, end) in zip(dense, pairwise(offsets), strict=True):
        result[begin:end][: len(row)] = row[: end - begin]
    return result


def pool_segments(values, offsets, mode):
    result = np.zeros((len(offsets) - 1, *values.shape[1:]))
    for number, (begin, end) in enumerate(pairwise(offsets)):
        if begin < end:
            result[number] = getattr(np, mode)(wide(values[begin:end]), 0)
    return result


def offsets_of(lengths, dtype=np.int64):
    return np.cumsum([0, *lengths]).astype(dtype)
