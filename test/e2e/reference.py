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


def quantize(table, bits):
    """In f32, since its rounding is part of the format."""
    x = table.astype(np.float32)
    field = np.float32 if bits == 8 else np.float16
    bias = x.min(1, keepdims=True).astype(field)
    spread = x.max(1, keepdims=True) - bias
    scale = (spread / np.float32(2**bits - 1)).astype(field)
    if bits == 8:
        inverse = np.float32(255) / (spread + np.float32(1e-8))
    else:
        scale[scale == 0] = 1
        inverse = 1 / scale.astype(np.float32)
    codes = np.rint((x - bias) * inverse).clip(0, 2**bits - 1).astype(np.uint8)
    if bits == 4:
        codes = codes[:, ::2] | codes[:, 1::2] << 4
    return np.hstack([codes, scale.view(np.uint8), bias.view(np.uint8)])


def dequantize(packed, bits):
    codes, fields = packed[:, :-bits], packed[:, -bits:].copy().view(f"f{bits // 2}")
    if bits == 4:
        codes = np.stack([codes & 15, codes >> 4], -1).reshape(len(codes), 2 * codes.shape[1])
    return wide(fields[:, :1]) * codes + wide(fields[:, 1:])


def lookups(modes, tables, ids, offsets, weights=None, feature_tables=None):
    """For each id in its table: the table, the row, its place in the result and its factor."""
    features = feature_tables or range(len(tables))
    samples, column = (len(offsets) - 1) // len(features), 0
    for feature, table in enumerate(features):
        height, width = tables[table].shape
        for sample in range(samples):
            bag = range(*offsets[feature * samples + sample :][:2])
            bag = [p for p in bag if 0 <= ids[p] < height]
            for p in bag:
                factor = 1 if weights is None else float(weights[p])
                factor /= len(bag) if modes[feature % len(modes)] == "mean" else 1
                yield table, ids[p], np.s_[sample, column : column + width], factor
        column += width


def embedding_bag_collection(modes, tables, ids, offsets, weights=None, feature_tables=None):
    widths = [tables[table].shape[1] for table in feature_tables or range(len(tables))]
    result = np.zeros(((len(offsets) - 1) // len(widths), sum(widths)))
    for table, row, place, factor in lookups(modes, tables, ids, offsets, weights, feature_tables):
        result[place] += factor * wide(tables[table][row])
    return result


def row_gradients(used, grad):
    """By table and row. `used` is what `lookups` gives."""
    sums = {}
    for table, row, place, factor in used:
        sums[table, row] = sums.get((table, row), 0) + factor * wide(grad[place])
    return sums


def update_tables(
    optimizer,
    tables,
    states,
    used,
    grad,
    rate,
    eps=1e-8,
    weight_decay=0.0,
    decoupled=False,
    betas=(),
):
    tables, states = [*map(wide, tables)], [*map(wide, states)]
    for (table, row), g in row_gradients(used, grad).items():
        old, kept, step = tables[table][row], 1, rate
        if optimizer == "adam":
            mean, squares = states[table][row], states[len(tables) + table][row]
            mean[:] = betas[0] * mean + (1 - betas[0]) * g
            squares[:] = betas[1] * squares + (1 - betas[1]) * g * g
            g = mean / (np.sqrt(squares) + eps)
        elif optimizer != "sgd":
            h = g if decoupled else g + weight_decay * old
            states[table][row] += h * h if optimizer == "adagrad" else np.mean(h * h)
            step = rate / (np.sqrt(states[table][row]) + eps)
            kept = 1 - (rate if decoupled else step) * weight_decay
        tables[table][row] = kept * old - step * g
    return tables + states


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
    places, sources = [], []
    for axis in zip(x.shape, low, high, strict=True):
        read = [pad_source(mode, position, *axis) for position in range(sum(axis))]
        places.append([position for position, each in enumerate(read) if each is not None])
        sources.append([each for each in read if each is not None])
    result = np.full([sum(axis) for axis in zip(x.shape, low, high, strict=True)], fill, x.dtype)
    result[np.ix_(*places)] = x[np.ix_(*sources)]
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
    i, j = np.indices(x.shape[-2:], sparse=True)
    is_kept = (j - i <= diagonal) if op == "tril" else (j - i >= diagonal)
    return np.where(is_kept, x, np.zeros_like(x))


def _normalize(x, scale, bias, axis, eps, centred):
    x = wide(x)
    axes = tuple(range(axis % x.ndim, x.ndim))
    row_shape = x.shape[axes[0] :]
    count = np.prod(row_shape, dtype=np.float64)
    with np.errstate(all="ignore"):
        mean = x.sum(axes, keepdims=True) / max(count, 1) if centred else np.zeros(())
        distance = x - mean
        # A large mean is rounded by more than a small distance is.
        if centred:
            distance = distance - distance.sum(axes, keepdims=True) / max(count, 1)
        variance = (distance**2).sum(axes, keepdims=True) / count
        rstd = 1 / np.sqrt(variance + eps)
        y = distance * rstd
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


def group_norm(x, groups, scale=None, bias=None, eps=1e-5, channels_last=False):
    """Gives y, mean, rstd and variance."""
    x = np.moveaxis(x, -1, 1) if channels_last else x
    y, *statistics = layer_norm(x.reshape(len(x), groups, -1 if x.size else 0), eps=eps)
    y = np.moveaxis(y.reshape(x.shape), 1, -1)
    y = y * (1 if scale is None else wide(scale)) + (0 if bias is None else wide(bias))
    return y if channels_last else np.moveaxis(y, -1, 1), *statistics


def vector_norm(x, p=2.0, axes=None, keepdim=False):
    size = np.abs(wide(x))
    how = {"axis": tuple(axes) if axes else None, "keepdims": keepdim}
    if p == 0:
        return (size != 0).sum(**how).astype(np.float64)
    if np.isinf(p):
        return size.max(**how) if p > 0 else size.min(**how)
    with np.errstate(all="ignore"):
        return (size**p).sum(**how) ** (1 / p)


def normalize(x, p=2.0, axis=-1, eps=1e-12):
    divisor = np.maximum(vector_norm(x, p, [axis], keepdim=True), eps)
    with np.errstate(all="ignore"):
        return np.where(divisor == 0, 0, wide(x) / divisor)


def causal_softmax(x, diagonal=None):
    x = wide(x)
    result = np.zeros_like(x)
    diagonal = x.shape[-1] - x.shape[-2] if diagonal is None else diagonal
    for row in range(x.shape[-2]):
        seen = x[..., row, : max(row + diagonal + 1, 0)]
        with np.errstate(all="ignore"):
            powers = np.exp(seen - seen.max(-1, keepdims=True, initial=-np.inf))
            result[..., row, : seen.shape[-1]] = powers / powers.sum(-1, keepdims=True)
    return result


def tree_path(sample, label, num_classes, path_table, path_code):
    """Gives (node, bit) from the leaf to the root."""
    if path_table is not None:
        pairs = zip(path_table[sample], path_code[sample] != 0, strict=True)
        return list(itertools.takewhile(lambda pair: pair[0] >= 0, pairs))
    path, place = [], int(label.ravel()[sample]) + num_classes
    while place > 1:
        path.append((place // 2 - 1, place % 2))
        place //= 2
    return path


def hsigmoid_loss(
    x, label, weight, bias=None, path_table=None, path_code=None, num_classes=2, exact_path=False
):
    """Gives loss and pre_out."""
    x, weight = wide(x), wide(weight)
    bias = np.zeros(len(weight)) if bias is None else wide(bias).ravel()
    slots = (num_classes - 1).bit_length() if path_table is None else path_table.shape[1]
    loss, pre_out = np.zeros((len(x), 1)), np.full((len(x), slots), np.log(2))
    for sample in range(len(x)):
        path = tree_path(sample, label, num_classes, path_table, path_code)
        for slot, (node, bit) in enumerate(path):
            z = np.clip(weight[node] @ x[sample] + bias[node], -40, 40)
            pre_out[sample, slot] = np.logaddexp(0, z)
            loss[sample] += pre_out[sample, slot] - bit * z
        loss[sample] += 0 if exact_path else (slots - len(path)) * np.log(2)
    return loss, pre_out


def matrix_rank(x, atol=None, rtol=None, tol=None, hermitian=False):
    default = np.finfo(x.dtype).eps * max(x.shape[-2:])
    x = wide(x)
    if hermitian:
        x = np.tril(x) + np.tril(x, -1).swapaxes(-1, -2)
    if tol is not None:
        atol, rtol = tol, 0
    atol = wide(0 if atol is None else atol)
    rtol = np.where(atol > 0, 0, default) if rtol is None else wide(rtol)
    values = np.linalg.svd(x, compute_uv=False)
    bound = np.maximum(atol, rtol * values.max(-1, initial=0))
    return np.asarray((values > bound[..., None]).sum(-1), np.int64)


def gradient(function, inputs, name, grads, step=1e-4):
    """That of `sum(result * grad)`, by central differences of fourth order."""
    point = np.array(inputs[name], np.float64)

    def loss_at(index, distance):
        moved = point.copy()
        moved[index] += distance * step
        results = function(**inputs | {name: moved})
        results = results if isinstance(results, tuple) else (results,)
        return sum((y * wide(grad)).sum() for y, grad in zip(results, grads, strict=False))

    result = np.zeros(point.shape)
    for index in np.ndindex(point.shape):
        near, far = (loss_at(index, k) - loss_at(index, -k) for k in (1, 2))
        result[index] = (8 * near - far) / (12 * step)
    return result


def table_gradient(height, ids, updates, padding_idx=None, by_frequency=False):
    """Each id's row gets its row of `updates`."""
    ids = ids.ravel()
    result = np.zeros((height, updates.shape[-1]))
    np.add.at(result, ids, wide(updates).reshape(len(ids), result.shape[1]))
    if by_frequency:
        result /= np.maximum(np.bincount(ids, minlength=height), 1)[:, None]
    if padding_idx is not None:
        result[padding_idx] = 0
    return result


def layer_norm_gradients(x, scale, grad, eps=1e-5):
    """Gives those of x, scale and bias, for rows too many to take differences."""
    normalized, _, rstd, _ = layer_norm(x, eps=eps)
    grad, rows = wide(grad), tuple(range(x.ndim - 1))
    scaled = grad * wide(scale)
    level, slope = (each.mean(-1, keepdims=True) for each in (scaled, scaled * normalized))
    of_x = rstd[..., None] * (scaled - level - normalized * slope)
    return of_x, (grad * normalized).sum(rows), grad.sum(rows)


def round_rows(x):
    """What an int8 product makes of its left side. The scale is in f32, which decides ties."""
    x, single = np.asarray(x, np.float32), np.float32
    below = -x.min(-1, keepdims=True, initial=0)
    scale = (x.max(-1, keepdims=True, initial=0) + below) / single(254.99)
    inverse = np.divide(1, scale, np.zeros_like(scale), where=scale >= np.finfo(single).tiny)
    return np.round(wide(x) * inverse) * scale
