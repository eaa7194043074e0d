"""`torch.compile(model, backend="sluice")`."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

import torch
from torch._dynamo.backends import registry

from .._native import Error
from ._modes import has_saving_hooks
from ._report import Report

_OPTIONS = ("report", "save", "strict")


def _failing(message: str) -> Callable[..., NoReturn]:
    """Dynamo would wrap an error of the backend's in one of its own, and may suppress that."""

    def fail(*args: Any) -> NoReturn:
        raise Error(message)

    return fail


def _save(report: Report, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    # Layers that are alike share a file, and the graphs of one model do not collide.
    for region in dict.fromkeys(report.taken):
        text = region.mlir
        name = (
            f"{region.ops[-1].rpartition('.')[2]}_{hashlib.sha256(text.encode()).hexdigest()[:8]}"
        )
        (folder / f"{name}.mlir").write_text(f"// {', '.join(region.ops)}\n{text}")


def backend(
    module: torch.fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """Runs the regions that Sluice covers in its kernels, and the rest as eager mode does.

    The option `strict` makes it an error to leave an op. `report` is True to print each graph's
    `Report`, or a function that takes it. `save` is a folder for each region's `.mlir`.
    """
    # It imports SymPy, which users of the functions alone need not wait for.
    from ._partition import Partition

    options = options or {}
    if unknown := sorted(set(options) - set(_OPTIONS)):
        return _failing(f"the backend has no option '{unknown[0]}'; it has: {', '.join(_OPTIONS)}")
    partition = Partition(module, takes_all=bool(options.get("strict")))
    report = partition.report
    if listener := options.get("report"):
        (listener if callable(listener) else print)(report)
    if folder := options.get("save"):
        try:
            _save(report, Path(folder))
        except OSError as error:
            return _failing(f"cannot save the regions in {folder}: {error.strerror}")
    if options.get("strict") and report.left:
        reasons = "; ".join(f"{op} ({reason})" for op, reason in dict.fromkeys(report.left))
        return _failing(f"the option 'strict' is set, but these are left to PyTorch: {reasons}")
    fused = partition.module.forward

    def run(*inputs: Any) -> Any:
        # A checkpoint may run another graph of the same function to compute its tensors again, or
        # none. Only eager mode's ops save the same tensors each time.
        is_checkpointed = has_saving_hooks() and torch.is_grad_enabled()
        return module.forward(*inputs) if is_checkpointed else fused(*inputs)

    return run


def explain(model: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Report:
    """Runs the model once through the backend, and tells what it took and why it left the rest."""
    whole = Report()

    def add(part: Report) -> None:
        whole.taken += part.taken
        whole.left += part.left

    def listening(module: torch.fx.GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
        return backend(module, inputs, options={"report": add})

    torch.compile(model, backend=listening)(*args, **kwargs)
    return whole


# Where the package is installed, PyTorch may have found its entry point and be importing it to
# register the backend itself. It takes a second registration for an error.
if "sluice" not in registry._BACKENDS:
    registry.register_backend(backend, name="sluice")
