"""The workloads as JAX functions, which XLA and IREE compile. All bags have one known length."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.linalg

import backward_workloads
import hsigmoid_workloads
import workloads
from peers import own_form
from rows import Recipe

jax.config.update("jax_enable_x64", True)
Job = Callable[..., Any]


def rows_of(table: Any, ids: Any) -> Any:
    return table.at[ids].get(mode="promise_in_bounds")


def standardized(x: Any, axes: Sequence[int]) -> Any:
    wide = x.astype(jnp.float32)
    centred = wide - wide.mean(axes, keepdims=True)
    return centred * jax.lax.rsqrt((centred**2).mean(axes, keepdims=True) + 1e-5)


def layer_norm(x: Any, scale: Any, bias: Any) -> Any:
    return (standardized(x, [-1]) * scale + bias).astype(x.dtype)


def bag(mode: str, _height: int, _width: int, bags: int, *_: object, **__: object) -> Job:
    def job(ids: Any, table: Any, _offsets: Any) -> Any:
        rows = rows_of(table, ids.reshape(bags, -1)).astype(jnp.float32)
        return getattr(rows, mode)(1).astype(table.dtype)

    return job


def bert_embed(*inputs: Any) -> Any:
    word, position, kind = (rows_of(inputs[i + 1], inputs[i]) for i in (0, 2, 4))
    return layer_norm(word + position + kind, *inputs[6:])


def add_rms_norm(x: Any, residual: Any, scale: Any) -> Any:
    wide = (x + residual).astype(jnp.float32)
    y = wide * jax.lax.rsqrt((wide**2).mean(-1, keepdims=True) + 1e-6) * scale
    return x + residual, y.astype(x.dtype)


def pad(mode: str, shape: Sequence[int], axes: int, amount: int) -> Job:
    return lambda x: jnp.pad(x, [(0, 0)] * (len(shape) - axes) + [(amount, amount)] * axes, mode)


def causal_softmax(x: Any) -> Any:
    return jax.nn.softmax(jnp.where(jnp.tri(*x.shape[-2:], dtype=bool), x, -jnp.inf))


def group_norm(shape: Sequence[int], groups: int | None, last: bool = False) -> Job:
    def job(x: Any, scale: Any, bias: Any) -> Any:
        count = groups or len(scale)
        if last:
            grouped = x.reshape(shape[0], -1, count, len(scale) // count)
            return standardized(grouped, [1, 3]).reshape(shape) * scale + bias
        y = standardized(x.reshape(shape[0], count, -1), [2]).reshape(shape)
        return y * scale[:, None, None] + bias[:, None, None]

    return job


def normalize(x: Any) -> Any:
    return x / jnp.maximum(jnp.linalg.norm(x, axis=1, keepdims=True), 1e-12)


def two_tables(ids: Any, words: Any, positions: Any, places: Any) -> Any:
    return 8 * rows_of(words, ids) + rows_of(places, positions)


def hsigmoid(_samples: int, _width: int, classes: int) -> Job:
    def job(x: Any, label: Any, weight: Any, bias: Any) -> Any:
        ancestors = (label[:, None] + classes) >> jnp.arange((classes - 1).bit_length())
        nodes = jnp.maximum((ancestors >> 1) - 1, 0)
        logits = (rows_of(weight, nodes) * x[:, None]).sum(2) + rows_of(bias[:, 0], nodes)
        logits = jnp.where(ancestors > 1, logits.clip(-40, 40), 0)
        return (jax.nn.softplus(logits) - jnp.where(ancestors & 1, logits, 0)).sum(1, keepdims=True)

    return job


def always(job: Job) -> Callable[..., Job]:
    return lambda *_: job


FORWARD: dict[Any, Callable[..., Job]] = {
    workloads.bag: bag,
    workloads.bert_embed: always(bert_embed),
    workloads.layer_norm: always(layer_norm),
    workloads.add_rms_norm: always(add_rms_norm),
    workloads.pad: pad,
    workloads.block_diag: always(jax.scipy.linalg.block_diag),
    workloads.tril: always(jnp.tril),
    workloads.causal_softmax: always(causal_softmax),
    workloads.group_norm: group_norm,
    workloads.vector_norm: always(lambda x: jnp.linalg.norm(x, axis=1)),
    workloads.normalize: always(normalize),
    workloads.two_tables: always(two_tables),
    workloads.matrix_rank: always(jnp.linalg.matrix_rank),
    hsigmoid_workloads.hsigmoid: hsigmoid,
}
# The forward job, and the inputs whose gradients are wanted. JAX has no sparse ones.
BACKWARD: dict[Any, Callable[..., tuple[Job, Sequence[int]] | None]] = {
    backward_workloads.layer_norm_backward: lambda *_: (layer_norm, [0, 1, 2]),
    backward_workloads.group_norm_backward: lambda *sizes: (group_norm(*sizes), [0, 1, 2]),
    backward_workloads.causal_softmax_backward: lambda _: (causal_softmax, [0]),
    backward_workloads.reflect_backward: lambda shape, by: (pad("reflect", shape, 2, by), [0]),
    backward_workloads.bag_backward: lambda *sizes, sparse, **_: (
        None if sparse else (bag("sum", *sizes), [1])
    ),
}


def find_job(recipe: Recipe, workload: workloads.Workload) -> tuple[Job, list[list[Any]]] | None:
    """The function, and its sets of arguments. Forward ones share PyTorch's memory."""
    forward, backward = own_form(FORWARD, recipe), own_form(BACKWARD, recipe)
    if not forward and not backward:
        return None
    sets = [[jax.dlpack.from_dlpack(x) for x in inputs] for inputs in workload.input_sets]
    if forward:
        return forward, sets
    job, wanted = backward
    saved_sets = []
    for *inputs, grad in sets:

        def of_wanted(*values: Any, inputs: list[Any] = inputs) -> Any:
            given = dict(zip(wanted, values, strict=True))
            return job(*(given.get(i, each) for i, each in enumerate(inputs)))

        saved, form = jax.tree.flatten(jax.vjp(of_wanted, *(inputs[i] for i in wanted))[1])
        saved_sets.append([grad, *map(jnp.asarray, saved)])
    return lambda grad, *saved: form.unflatten(saved)(grad), saved_sets
