"""oneDNN's norms, through its C API. conda-forge's PyTorch brings the library along."""

import ctypes as ct
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import backward_workloads
import workloads
from contenders import Runner, repeat
from peers import Entrant
from rows import Recipe

try:
    LIBRARY = ct.CDLL(str(Path(sys.base_prefix) / "lib" / "libdnnl.so.3"))
except OSError as error:
    raise ImportError("this Python has no libdnnl.so.3") from error

# From dnnl_types.h.
CPU, IN_ORDER = 1, 1
TYPES = {torch.bfloat16: 2, torch.float32: 3}
TRAINING, INFERENCE, BACKWARD = 64, 96, 128
USE_SCALE, USE_SHIFT = 2, 4
SOURCE, RESULT, MEAN, VARIANCE, SCALE, SHIFT = 1, 17, 49, 50, 51, 52
OF_SOURCE, OF_RESULT, OF_SCALE, OF_SHIFT = 129, 145, 255, 256
SETTINGS = (ct.c_float(1e-5), USE_SCALE | USE_SHIFT)


class Argument(ct.Structure):
    _fields_ = (("role", ct.c_int), ("memory", ct.c_void_p))


def create(kind: str, *arguments: object, how: str = "") -> ct.c_void_p:
    handle = ct.c_void_p()
    if status := getattr(LIBRARY, f"dnnl_{kind}_create{how}")(ct.byref(handle), *arguments):
        raise NotImplementedError(f"oneDNN's {kind} gives status {status}")
    return handle


ENGINE = create("engine", CPU, ct.c_size_t(0))
STREAM = create("stream", ENGINE, IN_ORDER)


def describe(tensor: Tensor) -> ct.c_void_p:
    extents = ct.c_int64 * 12
    layout = (extents(*tensor.shape), TYPES[tensor.dtype], extents(*tensor.stride()))
    return create("memory_desc", tensor.ndim, *layout, how="_with_strides")


def start(plan: ct.c_void_p, tensors: dict[int, Tensor], results: Sequence[Tensor]) -> Entrant:
    arguments = (Argument * len(tensors))()
    for argument, (role, each) in zip(arguments, tensors.items(), strict=True):
        argument.role = role
        argument.memory = create("memory", describe(each), ENGINE, ct.c_void_p(each.data_ptr()))
    call = (create("primitive", plan), STREAM, len(arguments), arguments)
    calls = repeat(LIBRARY.dnnl_primitive_execute, [call])

    def run(count: int, _keep_alive: object = tensors) -> None:
        calls(count)

    run(1)
    return Entrant(results, run)


def plan_layer_norm(purpose: int, x: Tensor) -> ct.c_void_p:
    layouts = (describe(x), describe(x), None)
    kind = "layer_normalization_forward_primitive_desc"
    return create(kind, ENGINE, purpose, *layouts, *SETTINGS, None)


def layer_norm(_: Recipe, x: Tensor, scale: Tensor, bias: Tensor) -> Entrant:
    y = torch.empty_like(x)
    tensors = {SOURCE: x, RESULT: y, SCALE: scale.float(), SHIFT: bias.float()}
    return start(plan_layer_norm(INFERENCE, x), tensors, [y])


def layer_norm_backward(_: Recipe, x: Tensor, scale: Tensor, bias: Tensor, grad: Tensor) -> Entrant:
    layouts = (describe(x), describe(x), describe(x), None)
    kind, forward = "layer_normalization_backward_primitive_desc", plan_layer_norm(TRAINING, x)
    plan = create(kind, ENGINE, BACKWARD, *layouts, *SETTINGS, forward, None)
    results = [torch.empty_like(each) for each in (x, scale, bias)]
    tensors = {SOURCE: x, SCALE: scale, SHIFT: bias, OF_RESULT: grad}
    tensors |= {MEAN: x.mean(1), VARIANCE: x.var(1, correction=0)}
    tensors |= dict(zip((OF_SOURCE, OF_SCALE, OF_SHIFT), results, strict=True))
    return start(plan, tensors, results)


def group_norm(recipe: Recipe, x: Tensor, scale: Tensor, bias: Tensor) -> Entrant:
    y = torch.empty_like(x)
    source, result = (each.movedim(-1, 1) if recipe.keywords else each for each in (x, y))
    layouts = (describe(source), describe(result), ct.c_int64(recipe.args[1] or len(scale)))
    kind = "group_normalization_forward_primitive_desc"
    plan = create(kind, ENGINE, INFERENCE, *layouts, *SETTINGS, None)
    return start(plan, {SOURCE: source, RESULT: result, SCALE: scale, SHIFT: bias}, [y])


JOBS: dict[Any, Callable[..., Entrant]] = {
    workloads.layer_norm: layer_norm,
    workloads.group_norm: group_norm,
    backward_workloads.layer_norm_backward: layer_norm_backward,
}


def idle() -> Runner:
    """With no primitive, the call is refused at once."""
    return repeat(LIBRARY.dnnl_primitive_execute, [(ct.c_void_p(), STREAM, 0, (Argument * 1)())])


def enter(recipe: Recipe, workload: workloads.Workload) -> Entrant | None:
    job = JOBS.get(recipe.func)
    return job(recipe, *workload.input_sets[0]) if job else None
