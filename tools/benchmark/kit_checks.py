"""Calls the kit's libraries, and checks them against f64 results."""

import ctypes as ct
from collections.abc import Callable, Sequence
from itertools import compress
from pathlib import Path

import torch
from torch import Tensor

import capi
from contenders import allocate_outputs, as_list, describe
from workloads import Workload


class Caller:
    """Calls one library on PyTorch's current stream."""

    def __init__(self, library: Path) -> None:
        entries = capi.load(library)
        self.entry = entries.get("main_backward") or entries["main"]
        self.context = capi.Context()
        self.workspace: Tensor | None = None

    def start(self, tensors: Sequence[Tensor]) -> None:
        if self.entry.device_type == capi.CUDA:
            self.context.stream = torch.cuda.current_stream().cuda_stream
        packed = capi.pack([describe(each) for each in tensors])
        # All calls have the same shapes. A captured call would otherwise time an allocation.
        if self.workspace is None:
            size, inputs = ct.c_size_t(), self.entry.num_inputs
            self.require(
                self.entry.workspace_size(
                    ct.addressof(self.context), packed, inputs, ct.addressof(size)
                )
            )
            self.workspace = tensors[0].new_empty(size.value, dtype=torch.uint8)
            self.context.workspace, self.context.workspace_size = (
                self.workspace.data_ptr(),
                size.value,
            )
        self.require(self.entry.call(ct.addressof(self.context), packed, len(packed)))

    def run(self, tensors: Sequence[Tensor]) -> None:
        self.start(tensors)
        self.require(self.context.synchronize())

    def results_of(
        self,
        inputs: Sequence[Tensor],
        outputs: list[Tensor],
        copy: Callable[[Tensor], Tensor] = torch.clone,
    ) -> list[Tensor]:
        """Updated copies of the in-out inputs, then the outputs."""
        is_inout = [each.is_inout for each in self.entry.arguments[: len(inputs)]]
        given = [copy(x) if inout else x for x, inout in zip(inputs, is_inout, strict=True)]
        self.run(given + outputs)
        return [*compress(given, is_inout), *outputs]

    def require(self, status: int) -> None:
        if status != 0:
            raise RuntimeError(self.context.message.decode())


def misaligned(tensor: Tensor) -> Tensor:
    """The same values, one element into longer rows."""
    if tensor.dim() == 0:
        return tensor
    wider = tensor.new_empty((*tensor.shape[:-1], tensor.shape[-1] + 3))
    return wider[..., 1:-2].copy_(tensor)


def check(workload: Workload, callers: dict[str, Caller], also_misaligned: bool) -> list[Tensor]:
    """Returns outputs of the right shapes."""
    inputs = workload.input_sets[0]
    dtype = next((each.dtype for each in inputs if each.is_floating_point()), torch.float32)
    wide = [each.double() if each.is_floating_point() else each for each in inputs]
    expected = as_list(workload.peer(*workload.peer_inputs(wide)))
    # Two roundings to the type, and a few in the accumulation type at the data's scale.
    relative = 1.1 * torch.finfo(dtype).eps
    inner = 64 * torch.finfo(torch.promote_types(dtype, torch.float32)).eps
    for schedule, caller in callers.items():
        outputs = allocate_outputs(caller.entry, inputs)
        results = caller.results_of(inputs, outputs)
        for output, wanted in zip(workload.trimmed(results), expected, strict=True):
            bound = relative * wanted.abs() + inner * max(float(wanted.abs().max()), 1)
            if wrong := int((~((output - wanted).abs() <= bound)).sum()):
                raise RuntimeError(f"{wrong} of {output.numel()} values are wrong with {schedule}")
        if also_misaligned:
            others = [misaligned(each) for each in allocate_outputs(caller.entry, inputs)]
            others = caller.results_of([*map(misaligned, inputs)], others, misaligned)
            if not all(map(torch.equal, results, others)):
                raise RuntimeError("misaligned rows give other bits")
    if workload.gathered and not inputs[0].is_floating_point():
        check_bad_ids(next(iter(callers.values())), inputs, outputs)
    return outputs


def check_bad_ids(caller: Caller, inputs: list[Tensor], outputs: list[Tensor]) -> None:
    ids = inputs[0].clone()
    first = ids.numel() // 3
    ids.view(-1)[first:] = 2**40 + torch.arange(ids.numel() - first)
    try:
        caller.run([ids, *inputs[1:], *outputs])
    except RuntimeError as error:
        if f"is {2**40}, but" not in str(error):
            raise RuntimeError(f"the first bad id is not named: {error}") from error
    else:
        raise RuntimeError("a bad id went unnoticed")
    caller.run(inputs + outputs)
