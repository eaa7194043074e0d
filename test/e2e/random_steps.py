"""The steps of a random graph. Each gets the graph, and the name and value of one tensor."""

import numpy as np

import reference
import sequence_reference
from harness import bf16, element_type, f16, f32, f64, type_of
from reference import wide

ALL, MOVES = [], []


def arithmetic(step):
    ALL.append(step)
    return step


def move(step):
    """It takes any type, and is exact."""
    MOVES.append(step)
    return arithmetic(step)


def largest(values):
    values = np.abs(wide(values))
    return values[np.isfinite(values)].max(initial=0)


def optional(**operands):
    return "".join(f" {word} %{name}" for word, name in operands.items() if name)


def settings(**values):
    given = {key: x for key, x in values.items() if x is not None and x is not False}
    entries = [key if x is True else f"{key} = {x}" for key, x in given.items()]
    return "{" + ", ".join(entries) + " }"


@arithmetic
def unary(graph, name, x):
    op, function = graph.pick([("arith.negf", np.negative), ("math.absf", np.abs)])
    graph.emit(f"{op} %{name} : {{}}", function(x))


@arithmetic
def activation(graph, name, x):
    squashed = graph.emit(f"math.tanh %{name} : {{}}", np.tanh(wide(x)), scale=4)
    if graph.chance(2):
        graph.emit(f"math.exp %{squashed} : {{}}", np.exp(wide(graph.values[squashed])), scale=8)


@arithmetic
def elementary(graph, name, x):
    op = graph.pick(["sin", "cos", "expm1"])
    squashed = graph.emit(f"math.tanh %{name} : {{}}", np.tanh(wide(x)), scale=4)
    graph.emit(f"math.{op} %{squashed} : {{}}", getattr(np, op)(wide(graph.values[squashed])), 8)


@arithmetic
def binary(graph, name, x):
    other = graph.like(x.shape)
    ops = {"addf": np.add, "subf": np.subtract, "mulf": np.multiply, "maximumf": np.maximum}
    op = graph.pick(list(ops))
    graph.emit(
        f"arith.{op} %{name}, %{other} : {{}}", ops[op](wide(x), wide(graph.values[other])), 0
    )


@arithmetic
def round_trip(graph, name, x):
    if graph.dtype in (f16, bf16):
        kind, widened = graph.type(x.astype(f32)), graph.next_name()
        graph.lines.append(f"%{widened} = arith.extf %{name} : {graph.type(x)} to {kind}")
        graph.lines.append(f"%{widened}_2 = arith.addf %{widened}, %{widened} : {kind}")
        graph.emit(f"arith.truncf %{widened}_2 : {kind} to {{}}", 2 * wide(x), 0)


@move
def select(graph, name, x):
    other, mask = graph.like(x.shape), graph.argument(graph.generator().random(x.shape) < 0.5)
    text = f"arith.select %{mask}, %{name}, %{other} : {graph.types(mask)}, {{}}"
    graph.emit(text, np.where(graph.inputs[mask], x, graph.values[other]))


@move
def broadcast(graph, name, x):
    axis, copies = graph.between(0, x.ndim), graph.pick([1, 2, 3, 17])
    y = np.repeat(
        np.expand_dims(x, axis), copies if graph.has_room_for(copies * x.size) else 1, axis
    )
    operands = f"ins(%{name} : {graph.type(x)}) outs(%{graph.like(y.shape)} : {{}})"
    graph.emit(f"linalg.broadcast {operands} dimensions = [{axis}]", y)


@move
def transpose(graph, name, x):
    order = sorted(range(x.ndim), key=lambda _: graph.between(0, 9))
    if order:
        y = x.transpose(order)
        operands = f"ins(%{name} : {graph.type(x)}) outs(%{graph.like(y.shape)} : {{}})"
        graph.emit(f"linalg.transpose {operands} permutation = {order}", y)


@arithmetic
def reduce(graph, name, x):
    if x.ndim:
        axis = graph.between(0, x.ndim - 1)
        start = graph.like(x.sum(axis).shape)
        operands = f"ins(%{name} : {graph.type(x)}) outs(%{start} : {{}})"
        y, scale = (
            wide(x).sum(axis) + graph.values[start],
            largest(x) + largest(graph.values[start]),
        )
        text = f"linalg.reduce {{ arith.addf }} {operands} dimensions = [{axis}]"
        graph.emit(text, y, scale * (x.shape[axis] + 1))


@arithmetic
def product(graph, name, x):
    """By one matrix, or by one for each position along the first axis."""
    width, is_batched = graph.pick([1, 2, 16, 21, 70]), x.ndim > 2 and graph.chance(2)
    if not x.ndim or not graph.has_room_for(width * max(np.prod(x.shape[:-1]), x.shape[-1])):
        return
    rows = "abcdef"[: x.ndim - 1]
    right, sizes = (
        "a" * is_batched + graph.pick(["kn", "nk"]),
        dict(zip(rows + "kn", (*x.shape, width), strict=True)),
    )
    matrix, start = graph.like([sizes[axis] for axis in right]), graph.like((*x.shape[:-1], width))
    maps = (
        f"affine_map<({', '.join(sizes)}) -> ({', '.join(axes)})>"
        for axes in (rows + "k", right, rows + "n")
    )
    operands = f"ins(%{name}, %{matrix} : {graph.types(name, matrix)}) outs(%{start} : {{}})"
    factor, before = wide(graph.values[matrix]), wide(graph.values[start])
    y = np.einsum(f"{rows}k,{right}->{rows}n", wide(x), factor) + before
    scale = largest(x) * largest(factor) * x.shape[-1] + largest(before)
    graph.emit(f"linalg.contract indexing_maps = [{', '.join(maps)}] {operands} -> {{}}", y, scale)


@move
def pad(graph, name, x):
    mode = graph.pick(["constant", "reflect", "replicate", "circular"])
    low, high = (
        [graph.pick([0, 0, 0, 1, 2, -1, min(n - 2, 18)]) if n > 2 else 0 for n in x.shape]
        for _ in "lh"
    )
    text = f"sluice.pad {mode} %{name} low {low} high {high} : {graph.type(x)} -> {{}}"
    graph.emit(text, reference.pad(mode, x, low, high))


@move
def zero_pad(graph, name, x):
    axes, amount = x.ndim - 2, graph.between(0, 2)
    if 1 <= axes <= 3:
        amounts = [0, 0, *[amount] * axes]
        text = f"sluice.zero_pad{axes}d %{name} padding [{amount}] : {graph.type(x)} -> {{}}"
        graph.emit(text, reference.pad("constant", x, amounts, amounts))


@move
def mask(graph, name, x):
    if x.ndim >= 2:
        op, k = graph.pick(["tril", "triu"]), graph.pick([0, 1, -1, 2, -3, 17])
        graph.emit(f"sluice.{op} %{name} diagonal {k} : {{}}", reference.triangle(op, x, k))


@move
def block_diag(graph, name, x):
    other = graph.pick(list(graph.values))
    if (
        x.ndim <= 2
        and graph.values[other].ndim <= 2
        and max(x.size, graph.values[other].size) < 200
    ):
        text = f"sluice.block_diag %{name}, %{other} : ({graph.types(name, other)}) -> {{}}"
        graph.emit(text, reference.block_diag(x, graph.values[other]))


@move
def extract_slice(graph, name, x):
    if not x.ndim or not x.size:
        return
    firsts = [graph.between(0, n - 1) * graph.between(0, 1) for n in x.shape]
    steps = [graph.pick([1, 1, 1, 2]) for _ in x.shape]
    y = x[tuple(slice(first, None, step) for first, step in zip(firsts, steps, strict=True))]
    text = f"tensor.extract_slice %{name}{firsts} {list(y.shape)} {steps} : {graph.type(x)} to {{}}"
    graph.emit_static(text, y.squeeze() if graph.chance(2) else y)


@move
def concat(graph, name, x):
    if x.ndim:
        axis, other = graph.between(0, x.ndim - 1), graph.like(x.shape)
        text = f"tensor.concat dim({axis}) %{name}, %{other} : ({graph.types(name, other)}) -> {{}}"
        graph.emit(text, np.concatenate([x, graph.values[other]], axis))


def pair_at(axis, rank):
    return [[a] for a in range(axis)] + [[axis, axis + 1]] + [[a] for a in range(axis + 2, rank)]


@move
def collapse(graph, name, x):
    if x.ndim >= 2:
        a = graph.between(0, x.ndim - 2)
        y = x.reshape(*x.shape[:a], x.shape[a] * x.shape[a + 1], *x.shape[a + 2 :])
        text = f"tensor.collapse_shape %{name} {pair_at(a, x.ndim)} : {graph.type(x)} into {{}}"
        graph.emit(text, y)


@move
def expand(graph, name, x):
    if not x.ndim or not x.size:
        return
    a = graph.between(0, x.ndim - 1)
    outer = graph.pick([n for n in range(1, x.shape[a] + 1) if x.shape[a] % n == 0])
    y, source = x.reshape(*x.shape[:a], outer, -1, *x.shape[a + 1 :]), graph.next_name()
    graph.lines.append(f"%{source} = tensor.cast %{name} : {graph.type(x)} to {type_of(x)}")
    shapes = f"output_shape {list(y.shape)} : {type_of(x)} into {{}}"
    graph.emit_static(f"tensor.expand_shape %{source} {pair_at(a, y.ndim)} {shapes}", y)


def affine(graph, shape, has_bias=True):
    names = [graph.like(shape) if wanted and graph.chance(2) else "" for wanted in (True, has_bias)]
    values = [graph.values.get(name) for name in names]
    scale = 8 * (largest(values[0]) if names[0] else 1) + (largest(values[1]) if names[1] else 0)
    return names, values, scale


@arithmetic
def row_norm(graph, name, x):
    if not x.ndim:
        return
    axis, is_centred = graph.pick([x.ndim - 1, graph.between(0, x.ndim - 1)]), graph.chance(2)
    (scale, bias), values, size = affine(graph, x.shape[axis:], is_centred)
    op = "layer_norm" if is_centred else "rms_norm"
    y, *statistics = getattr(reference, op)(x, *values[: 1 + is_centred], axis=axis, eps=0.5)
    head = f"sluice.{op} %{name}{optional(scale=scale, bias=bias)}"
    types = graph.types(name, scale, bias)
    # Differences would see the statistics, which carry no gradient.
    if graph.has_gradient or graph.dtype.itemsize == 2 or not x.size or not graph.chance(3):
        graph.emit(f"{head} {settings(axis=axis, eps=0.5)} : ({types}) -> {{}}", y, size)
        return
    stem = graph.next_name()
    # The mean of a row that holds an infinity is NaN or infinite, by where that stands.
    sides = {f"{stem}_{k}": graph.rounded(each, x) for k, each in enumerate(statistics[:2])}
    kinds = ", ".join(map(graph.type, [x, *sides.values()]))
    graph.values |= sides if np.isfinite(x).all() else {}
    graph.values[stem] = graph.rounded(y, size)
    graph.lines.append(
        f"%{', %'.join([stem, *sides])} = {head} {settings(axis=axis, eps=0.5, statistics=True)}"
        f" : ({types}) -> ({kinds})"
    )


@arithmetic
def group_norm(graph, name, x):
    if x.ndim < 2 or not x.size:
        return
    last = graph.chance(2)
    channels = x.shape[-1 if last else 1]
    groups = graph.pick([n for n in range(1, channels + 1) if channels % n == 0])
    (scale, bias), values, size = affine(graph, [channels])
    is_instance = groups == channels and 3 <= x.ndim <= 5
    own = settings(groups=None if is_instance else groups, eps=0.5, channels_last=last)
    text = f"sluice.{'instance' if is_instance else 'group'}_norm %{name}"
    text += f"{optional(scale=scale, bias=bias)} {own} : ({graph.types(name, scale, bias)}) -> {{}}"
    # An infinite scale meets a distance and an offset apart, which may give NaN.
    if not scale or np.isfinite(wide(values[0])).all():
        graph.emit(text, reference.group_norm(x, groups, *values, 0.5, last)[0], size)


@arithmetic
def vector_norm(graph, name, x):
    axes, p = [axis for axis in range(x.ndim) if graph.chance(2)], graph.pick([2.0, 2.0, 1.0, 3.0])
    if axes:
        keepdim = graph.chance(2)
        own = settings(axes=f"array<i64: {str(axes)[1:-1]}>", p=p, keepdim=keepdim)
        y = reference.vector_norm(x, p, axes, keepdim)
        graph.emit(f"sluice.vector_norm %{name} {own} : {graph.type(x)} -> {{}}", y, 8 * largest(y))


@arithmetic
def mean(graph, name, x):
    if (axes := [axis for axis in range(x.ndim) if graph.chance(2)]) and x.size:
        keepdim = graph.chance(2)
        own = settings(axes=f"array<i64: {str(axes)[1:-1]}>", keepdim=keepdim)
        y = wide(x).mean(tuple(axes), keepdims=keepdim)
        graph.emit(f"sluice.reduce mean %{name} {own} : {graph.type(x)} -> {{}}", y, 4 * largest(x))


@arithmetic
def softmax_along_any_axis(graph, name, x):
    if x.ndim and x.size:
        axis = graph.between(0, x.ndim - 1)
        powers = np.exp(wide(x) - wide(x).max(axis, keepdims=True))
        y = powers / powers.sum(axis, keepdims=True)
        graph.emit(f"sluice.softmax %{name} {settings(axis=axis)} : {{}}", y, scale=8)


@arithmetic
def normalize(graph, name, x):
    if x.ndim:
        axis = graph.between(0, x.ndim - 1)
        text = f"sluice.normalize %{name} {settings(axis=axis, eps=0.3)} : {{}}"
        graph.emit(text, reference.normalize(x, 2, axis, 0.3), scale=4)


@arithmetic
def softmax(graph, name, x):
    if x.ndim >= 2 and x.shape[-2] <= x.shape[-1]:
        graph.emit(f"sluice.causal_softmax %{name} : {{}}", reference.causal_softmax(x), scale=8)


def ids_into(graph, table, shape):
    dtype = graph.pick([np.int64, np.int32])
    return graph.argument(graph.generator().integers(len(table), size=shape).astype(dtype))


def offsets_into(graph, count, bags):
    """With the last offset."""
    inner = np.sort(graph.generator().integers(count + 1, size=bags - 1))
    return np.concatenate([[0], inner, [count]])


def is_table(x):
    return x.ndim == 2 and len(x) > 0


@move
def embedding(graph, name, x):
    if is_table(x):
        shape = [min(n, 9) for n in graph.sizes(graph.between(0, 2))]
        ids = ids_into(graph, x, shape if graph.has_room_for(81 * x.shape[1]) else len(x))
        text = f"sluice.embedding %{name}[%{ids}] : ({graph.types(name, ids)}) -> {{}}"
        graph.emit(text, reference.embedding(x, graph.inputs[ids]))


@arithmetic
def bag(graph, name, x):
    if not is_table(x):
        return
    mode, bags, length = (
        graph.pick(["sum", "mean", "max"]),
        graph.between(1, 6),
        graph.between(0, 7),
    )
    is_ragged, has_last = graph.chance(2), graph.chance(2)
    ids = ids_into(graph, x, bags * length if is_ragged else (bags, length))
    offsets = weights = ""
    if is_ragged:
        offsets = graph.argument(offsets_into(graph, bags * length, bags)[: bags + has_last])
    if mode == "sum" and graph.chance(2):
        weights = graph.like(graph.inputs[ids].shape)
    own = {
        "include_last_offset": is_ragged and has_last,
        "padding_idx": graph.pick([None, None, 0]),
    }
    y = reference.embedding_bag(
        mode, x, graph.inputs[ids], graph.inputs.get(offsets), graph.values.get(weights), **own
    )
    text = (
        f"sluice.embedding_bag {mode} %{name}[%{ids}]{optional(offsets=offsets, weights=weights)}"
    )
    text += f" {settings(**own)} : ({graph.types(name, ids, offsets, weights)}) -> {{}}"
    factor = largest(graph.values[weights]) if weights else 1
    graph.emit(text, y, largest(x) * factor * bags * length)


def sequences_of(graph, rows, count=None):
    offsets = offsets_into(graph, rows, count or graph.between(1, 5))
    return graph.argument(offsets.astype(graph.pick([np.int64, np.int32])))


def index_constant(graph, number):
    name = graph.next_name()
    graph.lines.append(f"%{name} = arith.constant {number} : index")
    return name


@move
def to_padded(graph, name, x):
    if x.ndim and graph.has_room_for(45 * np.prod(x.shape[1:])):
        offsets, length = sequences_of(graph, len(x)), graph.pick([0, 1, 3, 9])
        text = f"sluice.jagged_to_padded_dense %{name} offsets %{offsets}"
        text += f" length %{index_constant(graph, length)}"
        text += f" : ({graph.types(name, offsets)}, index) -> {{}}"
        graph.emit(text, sequence_reference.jagged_to_padded(x, graph.inputs[offsets], length))


@move
def to_jagged(graph, name, x):
    if x.ndim > 1 and len(x):
        total = graph.between(0, len(x) * x.shape[1])
        offsets = sequences_of(graph, total, len(x))
        text = f"sluice.dense_to_jagged %{name} offsets %{offsets}"
        text += f" total %{index_constant(graph, total)}"
        text += f" : ({graph.types(name, offsets)}, index) -> {{}}"
        graph.emit(text, sequence_reference.dense_to_jagged(x, graph.inputs[offsets]))


@arithmetic
def pool_segments(graph, name, x):
    if x.ndim:
        offsets, mode = sequences_of(graph, len(x)), graph.pick(["sum", "mean", "max"])
        text = f"sluice.pool_segments {mode} %{name} offsets %{offsets}"
        text += f" : ({graph.types(name, offsets)}) -> {{}}"
        y = sequence_reference.pool_segments(x, graph.inputs[offsets], mode)
        graph.emit(text, y, largest(x) * len(x))


@arithmetic
def attention(graph, name, x):
    # Which queries a value that is not finite reaches is not promised.
    if x.ndim < 2 or graph.oddity or not graph.has_room_for(x.size * x.shape[-2] // 8):
        return
    is_ragged, batch, queries = graph.chance(2), x.shape[:-2], x.shape[-2]
    shared = (*batch, queries if is_ragged else graph.pick([queries, 1, 9, 140]))
    if np.prod(shared) * max(x.shape[-1], 17) > 4 * graph.max_elements:
        return
    key, value = (graph.like((*shared, width)) for width in (x.shape[-1], graph.pick([1, 4, 17])))
    offsets, mask = sequences_of(graph, queries) if is_ragged else "", ""
    if graph.chance(2):
        shape = [1] * is_ragged + [graph.pick([1, n]) for n in (*batch, queries, shared[-1])]
        mask = (
            graph.argument(graph.generator().random(shape) < 0.7)
            if graph.chance(2)
            else graph.like(shape)
        )
    own = {"causal": graph.chance(2), "scale": graph.pick([None, 0.5])}
    k, v, given = (
        graph.values[key],
        graph.values[value],
        graph.values.get(mask, graph.inputs.get(mask)),
    )
    y = sequence_reference.attention(x, k, v, given, graph.inputs.get(offsets), **own)
    text = f"sluice.attention %{name}, %{key}, %{value}{optional(mask=mask, offsets=offsets)}"
    text += f" {settings(**own)} : ({graph.types(name, key, value, mask, offsets)}) -> {{}}"
    scores = largest(x) * largest(k) * x.shape[-1] + (largest(given) if mask else 0)
    graph.emit(text, y, largest(v) * (8 + scores))


@arithmetic
def scaled_embedding(graph, name, x):
    if is_table(x):
        other, count, alpha = graph.like(x.shape), graph.between(1, 9), graph.next_name()
        i1, i2 = (graph.argument(graph.generator().integers(len(x), size=count)) for _ in "12")
        kind = "f64" if graph.dtype == f64 else "f32"
        graph.lines.append(f"%{alpha} = arith.constant 2.5 : {kind}")
        text = f"sluice.scaled_embedding %{name}[%{i1}] times %{alpha} plus %{other}[%{i2}]"
        text += f" : ({graph.types(name, i1)}, {kind}, {graph.types(other, i2)}) -> {{}}"
        y = 2.5 * wide(x)[graph.inputs[i1]] + wide(graph.values[other])[graph.inputs[i2]]
        graph.emit(text, y, 3 * largest(x))


def feature_major(graph, tables):
    samples, length = graph.between(1, 5), graph.between(0, 9)
    parts = [graph.generator().integers(len(each), size=length) for each in tables]
    ends = [k * length + offsets_into(graph, length, samples)[1:] for k in range(len(tables))]
    return graph.argument(np.concatenate(parts)), graph.argument(np.concatenate([[0], *ends]))


@arithmetic
def collection(graph, name, x):
    if not is_table(x) or graph.dtype not in (f32, f64):
        return
    names = [name, graph.like([graph.between(1, 9), graph.pick([3, 16, x.shape[1]])])]
    tables, modes = [graph.values[each] for each in names], ["sum", graph.pick(["sum", "mean"])]
    ids, offsets = feature_major(graph, tables)
    y = reference.embedding_bag_collection(modes, tables, graph.inputs[ids], graph.inputs[offsets])
    text = f"sluice.embedding_bag_collection {', '.join(modes)} %{', %'.join(names)}[%{ids}]"
    text += f" offsets %{offsets} : ({graph.types(*names, ids, offsets)}) -> {{}}"
    graph.emit(text, y, 9 * max(map(largest, tables)))


@arithmetic
def update(graph, name, x):
    """With `x` as the gradient of a table of its own."""
    if not is_table(x) or graph.dtype not in (f32, f64) or graph.has_gradient or graph.in_out:
        return
    table = graph.argument(graph.generator().standard_normal((7, x.shape[1])).astype(x.dtype))
    ids = ids_into(graph, graph.inputs[table], 2 * len(x))
    offsets, rate = graph.argument(offsets_into(graph, 2 * len(x), len(x))), graph.next_name()
    graph.in_out.append(table)
    tables, kind = [graph.inputs[table]], element_type(x.dtype)
    used = reference.lookups(["sum"], tables, graph.inputs[ids], graph.inputs[offsets])
    (y,) = reference.update_tables("sgd", tables, [], used, x, 0.5)
    graph.lines.append(f"%{rate} = arith.constant 0.5 : {kind}")
    text = f"sluice.update_tables sum %{table}[%{ids}] offsets %{offsets} by sgd grad %{name} rate"
    text += f" %{rate} : ({graph.types(table, ids, offsets, name)}, {kind}) -> {{}}"
    graph.emit_result(text, graph.rounded(y, largest(x) * 2 * len(x) + 4))
    graph.updated = list(graph.results)[-1]


@arithmetic
def table_gradients(graph, name, x):
    """Every row of the table is looked up, so that all of the result is written."""
    if not is_table(x) or graph.dtype not in (f32, f64) or graph.has_gradient:
        return
    zeros = np.zeros((min(len(x), 7), x.shape[1]), x.dtype)
    table, ids = (
        graph.argument(zeros),
        graph.argument(graph.generator().permutation(2 * len(x)) % len(zeros)),
    )
    offsets, stem = graph.argument(offsets_into(graph, 2 * len(x), len(x))), graph.next_name()
    used = reference.lookups(["sum"], [zeros], graph.inputs[ids], graph.inputs[offsets])
    (y,) = reference.update_tables("sgd", [zeros], [], used, x, -1)
    graph.values[stem] = graph.rounded(y, largest(x) * 2 * len(x))
    results = f"{graph.type(np.arange(len(zeros)))}, {graph.type(stem)}, tensor<2xi64>"
    graph.lines.append(
        f"%{stem}_rows, %{stem}, %{stem}_bounds = sluice.table_gradients sum %{table}[%{ids}]"
        f" offsets %{offsets} grad %{name}"
        f" : ({graph.types(table, ids, offsets, name)}) -> ({results})"
    )


@arithmetic
def hsigmoid(graph, name, x):
    if x.ndim != 2 or graph.dtype not in (f32, f64):
        return
    classes = graph.pick([2, 3, 8, 21])
    weight, stem = graph.like([classes - 1, x.shape[1]]), graph.next_name()
    label = graph.argument(graph.generator().integers(classes, size=len(x)))
    size = largest(x) * largest(graph.values[weight]) * x.shape[1]
    # The gradient passes through the clamp of a logit, which differences do not.
    if graph.has_gradient and size > 400:
        return
    loss, pre_out = reference.hsigmoid_loss(
        x, graph.inputs[label], graph.values[weight], num_classes=classes
    )
    if graph.has_gradient and pre_out.size and not (1e-15 < pre_out.min() <= pre_out.max() < 35):
        return
    graph.values[stem] = graph.rounded(loss, 5 * (size + 1))
    results = f"{graph.type(stem)}, {graph.type(pre_out.astype(x.dtype))}"
    graph.lines.append(
        f"%{stem}, %{stem}_pre = sluice.hsigmoid_loss %{name}, %{label}, %{weight}"
        f" {settings(num_classes=classes)} : ({graph.types(name, label, weight)}) -> ({results})"
    )


# A rounding error could change the results of these three by a whole step, so they take new inputs.
@arithmetic
def packed_rows(graph, _name, _x):
    bits, width = graph.pick([8, 4]), graph.pick([2, 8, 18, 70])
    if graph.dtype == f32:
        table = graph.argument(graph.generator().standard_normal((5, width)).astype(f32))
        packed, name = reference.quantize(graph.inputs[table], bits), graph.next_name()
        types = f"{graph.types(table)} -> {graph.type(packed)}"
        graph.lines.append(f"%{name} = sluice.quantize %{table} bits {bits} : {types}")
        text = f"sluice.dequantize %{name} bits {bits} : {graph.type(packed)} -> {{}}"
        graph.emit(text, reference.dequantize(packed, bits), scale=4)


@arithmetic
def rank(graph, _name, _x):
    shape = [graph.pick([1, 3, 17]), graph.pick([1, 2, 5, 0]), graph.pick([1, 3, 6])]
    if graph.dtype in (f32, f64) and graph.chance(3):
        kept = graph.generator().random((*shape[:2], 1)) < 0.7
        x = graph.argument((graph.generator().integers(-9, 9, shape) * kept).astype(graph.dtype))
        text = f"sluice.matrix_rank %{x} : ({graph.types(x)}) -> {{}}"
        graph.emit_result(text, reference.matrix_rank(graph.inputs[x]))


@move
def same_shape(graph, name, x):
    if graph.chance(3):
        other, flag = graph.pick(list(graph.values)), graph.next_name()
        graph.lines.append(
            f"%{flag} = sluice.is_same_shape %{name}, %{other} : {graph.types(name, other)}"
        )
        graph.emit_result(
            f"tensor.from_elements %{flag} : {{}}", x.shape == graph.values[other].shape
        )
