"""ONNX Runtime, with its own fused ops where it has them, on PyTorch's memory."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import onnx
import onnxruntime
import torch
from torch import Tensor

import workloads
from contenders import Runner, as_list, repeat
from peers import Entrant, own_form
from rows import Recipe

TYPES = {torch.float32: "float", torch.int64: "int64", torch.bool: "bool"}


def integers(name: str, values: Sequence[int]) -> str:
    return f"{name} = Constant<value_ints = {list(values)}>()\n"


def bag(mode: str, _height: int, _width: int, bags: int, length: int, *_: object) -> str:
    return f"""{integers("shape", [bags, length])} {integers("axes", [1])}
        ids = Reshape(x0, shape)
        rows = Gather(x1, ids)
        y = Reduce{mode.title()}<keepdims = 0>(rows, axes)"""


def bert_embed(*_: object) -> str:
    casts = "".join(f"i{k} = Cast<to = 6>(x{k})\n" for k in (0, 2, 4))
    return f"""{casts} y, mask = com.microsoft.EmbedLayerNormalization<epsilon = 0.00001>(
        i0, i4, x1, x3, x5, x6, x7, "", i2)"""


def pad(mode: str, shape: Sequence[int], axes: int, amount: int) -> str:
    amounts = [0] * (len(shape) - axes) + [amount] * axes
    return f'{integers("pads", 2 * amounts)} y = Pad<mode = "{mode}">(x0, pads)'


def block_diag(count: int, side: int) -> str:
    lines = [
        f"{integers(f'p{k}', [0, k * side, 0, (count - 1 - k) * side])} r{k} = Pad(x{k}, p{k})\n"
        for k in range(count)
    ]
    return f"{''.join(lines)} y = Concat<axis = 0>({', '.join(f'r{k}' for k in range(count))})"


def causal_softmax(_: object) -> str:
    return """lowest = Constant<value_float = -3.0e38>()
        masked = Where(x1, lowest, x0)
        y = Softmax(masked)"""


def group_norm(shape: Sequence[int], groups: int | None, last: bool = False) -> str | None:
    if not groups:
        return "y = InstanceNormalization(x0, x1, x2)"
    if last:
        return None
    return f"""{integers("grouped", [shape[0], groups, -1])} {integers("whole", shape)}
        {integers("column", [-1, 1, 1])}
        ones = Constant<value_floats = {[1.0] * groups}>()
        zeros = Constant<value_floats = {[0.0] * groups}>()
        rows = Reshape(x0, grouped)
        normed = InstanceNormalization(rows, ones, zeros)
        images = Reshape(normed, whole)
        scale = Reshape(x1, column)
        bias = Reshape(x2, column)
        scaled = Mul(images, scale)
        y = Add(scaled, bias)"""


def two_tables(*_: object) -> str:
    return """alpha = Constant<value_float = 8.0>()
        words = Gather(x1, x0)
        places = Gather(x3, x2)
        scaled = Mul(words, alpha)
        y = Add(scaled, places)"""


# The nodes from the inputs `x0`, `x1` and so on to `y`.
NODES: dict[Any, Callable[..., str | None]] = {
    workloads.bag: bag,
    workloads.bert_embed: bert_embed,
    workloads.layer_norm: lambda *_: "y = LayerNormalization(x0, x1, x2)",
    workloads.pad: pad,
    workloads.block_diag: block_diag,
    workloads.tril: lambda _: "y = Trilu<upper = 0>(x0)",
    workloads.causal_softmax: causal_softmax,
    workloads.group_norm: group_norm,
    workloads.vector_norm: lambda *_: integers("a", [1]) + "y = ReduceL2<keepdims = 0>(x0, a)",
    workloads.normalize: lambda *_: "y = LpNormalization(x0)",
    workloads.two_tables: two_tables,
}


def start(nodes: str, input_sets: Sequence[Sequence[Any]], output: Tensor) -> Entrant:
    def declare(name: str, tensor: Tensor) -> str:
        return f"{TYPES[tensor.dtype]}{list(tensor.shape)} {name}"

    def place(tensor: Tensor) -> tuple[object, ...]:
        return "cpu", 0, tensor.numpy().dtype, tuple(tensor.shape), tensor.data_ptr()

    inputs = ", ".join(declare(f"x{k}", each) for k, each in enumerate(input_sets[0]))
    model = onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
        job ({inputs}) => ({declare("y", output)}) {{ {nodes} }}"""
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    bindings = [session.io_binding() for _ in input_sets]
    for binding, tensors in zip(bindings, input_sets, strict=True):
        for k, each in enumerate(tensors):
            binding.bind_input(f"x{k}", *place(each))
        binding.bind_output("y", *place(output))
    session.run_with_iobinding(bindings[0])
    calls = repeat(session.run_with_iobinding, [[each] for each in bindings])

    def run(count: int, _keep_alive: object = (input_sets, output)) -> None:
        calls(count)

    return Entrant([output], run)


def idle() -> Runner:
    return start("y = Neg(x0)", [[torch.zeros(1)]], torch.zeros(1)).run


def enter(recipe: Recipe, workload: workloads.Workload) -> Entrant | None:
    """Its CPU kernels have no bf16."""
    nodes = own_form(NODES, recipe)
    if not nodes or any(each.dtype not in TYPES for each in workload.input_sets[0]):
        return None
    sets = [workload.peer_inputs(inputs) for inputs in workload.input_sets]
    return start(nodes, sets, torch.empty_like(as_list(workload.peer(*sets[0]))[0]))
