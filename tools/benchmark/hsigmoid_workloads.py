"""The hierarchical softmax: Paddle's op, and the same arithmetic in PyTorch's."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from backward_workloads import trim_sparse
from workloads import ID_SETS, Workload, function, type_of


def default_tree(label: Tensor, classes: int) -> tuple[Tensor, Tensor]:
    ancestors = (label[:, None] + classes) >> torch.arange((classes - 1).bit_length())
    return (ancestors >> 1) - 1, ancestors & 1


def logits_of(x: Tensor, weight: Tensor, bias: Tensor, nodes: Tensor) -> Tensor:
    logits = (
        torch.bmm(F.embedding(nodes.clamp(min=0), weight), x[:, :, None])[..., 0] + bias[nodes, 0]
    )
    return logits.clamp(-40, 40) * (nodes >= 0)


def make_inputs(samples: int, width: int, classes: int) -> list[list[Tensor]]:
    x, weight = torch.randn(samples, width), torch.randn(classes - 1, width) / width**0.5
    bias = torch.randn(classes - 1, 1)
    return [[x, torch.randint(classes, (samples,)), weight, bias] for _ in range(ID_SETS)]


def make_graph(width: int, classes: int, has_paths: bool) -> str:
    rows, column = type_of(["?", width]), type_of(["?", 1])
    slots = (classes - 1).bit_length()
    paths = dict.fromkeys(
        ["path_table", "path_code"] * has_paths, type_of(["?", slots], torch.int64)
    )
    arguments = {
        "x": rows,
        "label": type_of("?", torch.int64),
        "weight": rows,
        "bias": column,
    } | paths
    body = f"""%loss, %pre_out = sluice.hsigmoid_loss %x, %label, %weight bias %bias
        {" ".join(f"{name} %{name}" for name in paths)} {{num_classes = {classes}, sparse}}
        : ({", ".join(arguments.values())}) -> ({column}, {type_of(["?", slots])})"""
    return function(arguments, body, {"loss": column})


def in_paddle(tensors: Sequence[Tensor]) -> tuple[Any, list[Any]]:
    """Paddle, and views of the same memory. Only these rows need it."""
    import paddle

    return paddle, [paddle.from_dlpack(each) for each in tensors]


def hsigmoid(samples: int, width: int, classes: int) -> Workload:
    def peer(x: Tensor, label: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        nodes, bits = default_tree(label, classes)
        logits = logits_of(x, weight, bias, nodes)
        return (F.softplus(logits) - bits * logits).sum(1, keepdim=True)

    def with_paddle(*inputs: Tensor) -> Callable[[], object]:
        paddle, (x, label, weight, bias) = in_paddle(inputs)
        return lambda: paddle.nn.functional.hsigmoid_loss(x, label, classes, weight, bias)

    sets = make_inputs(samples, width, classes)
    nodes = [default_tree(inputs[1], classes)[0].clamp(min=0).ravel() for inputs in sets]
    return Workload(
        make_graph(width, classes, has_paths=False),
        peer,
        sets,
        len(nodes[0]) * width * 4,
        (sets[0][2], nodes),
        paddle=with_paddle,
    )


def hsigmoid_backward(samples: int, width: int, classes: int) -> Workload:
    """With the default tree spelt out. Paddle's gradient is dense, since its sparse one crashes."""
    grad = torch.randn(samples, 1)
    sets = [
        [*each, *default_tree(each[1], classes), grad]
        for each in make_inputs(samples, width, classes)
    ]

    def saved(x: Tensor, _: Tensor, weight: Tensor, bias: Tensor, *more: Tensor) -> list[Tensor]:
        return [logits_of(x, weight, bias, more[0])]

    def peer(
        x: Tensor, _: Tensor, weight: Tensor, bias: Tensor, *more: Tensor
    ) -> tuple[Tensor, ...]:
        nodes, bits, grad, logits = more
        is_used = nodes >= 0
        of_logits = grad * (logits.sigmoid() - bits) * is_used
        of_x = F.embedding_bag(nodes.clamp(min=0), weight, mode="sum", per_sample_weights=of_logits)
        of_bias = torch.zeros_like(bias).index_add_(0, nodes[is_used], of_logits[is_used][:, None])
        rows, places = nodes[is_used].unique(return_inverse=True)
        updates = x[is_used.nonzero()[:, 0]].mul_(of_logits[is_used][:, None])
        return of_x, of_bias, rows, x.new_zeros(len(rows), width).index_add_(0, places, updates)

    def with_paddle(*inputs: Tensor) -> Callable[[], object]:
        paddle, (x, label, weight, bias, nodes, bits, grad) = in_paddle(inputs)
        x.stop_gradient = weight.stop_gradient = bias.stop_gradient = False
        loss = paddle.nn.functional.hsigmoid_loss(x, label, classes, weight, bias, nodes, bits)
        return lambda: paddle.grad(loss, [x, bias, weight], grad, retain_graph=True)[0]

    return Workload(
        make_graph(width, classes, has_paths=True),
        peer,
        sets,
        sets[0][4].numel() * width * 4,
        gradients=("x", "bias", "weight"),
        saved=saved,
        trimmed=trim_sparse,
        compiles=False,
        paddle=with_paddle,
    )
