"""Each contender of the race of whole models, at its best.

It gets a job and a folder, and gives None if it does not take the job. Otherwise it gives a
function from a thread count to a call, which takes a batch as `convert` makes it.
"""

import contextlib
import copy
import functools
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn
from torch._inductor import config as inductor

import sluice.torch
from model_jobs import Inputs, Job


class Contender(NamedTuple):
    start: Callable[[int], Callable[..., Any]]
    convert: Callable[[Inputs], Sequence[Any]] = list


def with_sluice(job: Job, folder: Path) -> Contender:
    """Its batch size and length stay open, where PyTorch's compilers are given fixed ones."""
    model = sluice.torch.export(
        job.module,
        job.input_sets[0],
        padding=job.padding,
        weights="int8" if job.is_int8 else "float",
    )
    return Contender(lambda _: model)


def with_backend(job: Job, folder: Path) -> Contender:
    compiled = torch.compile(copy.copy(job.module), backend="sluice", dynamic=False)
    return Contender(lambda _: compiled)


def with_eager(job: Job, folder: Path) -> Contender:
    module = torch.ao.quantization.quantize_dynamic(job.module) if job.is_int8 else job.module
    return Contender(lambda _: module)


def with_onednn(job: Job, folder: Path) -> Contender | None:
    if not isinstance(job.module, nn.Linear):
        return None
    weight = torch.ops.mkldnn._reorder_linear_weight(job.module.weight, len(job.input_sets[0][0]))
    return Contender(
        lambda _: lambda x: torch.ops.mkldnn._linear_pointwise(x, weight, None, "none", [], "")
    )


# Freezing packs the weights.
INDUCTOR = {"freezing": True, "cpp.dynamic_threads": True}


def with_inductor(job: Job, folder: Path) -> Contender | None:
    if isinstance(job.module, nn.Linear) or job.is_int8:
        return None
    compiled = torch.compile(job.module, dynamic=False)
    with inductor.patch(INDUCTOR):
        compiled(*job.input_sets[0])
    return Contender(lambda _: compiled)


def with_aot_inductor(job: Job, folder: Path) -> Contender | None:
    if isinstance(job.module, nn.Linear) or job.is_int8:
        return None
    program, path = torch.export.export(job.module, job.input_sets[0]), str(folder / "model.pt2")
    torch._inductor.aoti_compile_and_package(
        program, package_path=path, inductor_configs=dict(INDUCTOR)
    )
    loader = torch._inductor.aoti_load_package(path).loader
    return Contender(lambda _: lambda *inputs: loader.boxed_run(list(inputs))[0])


def as_arrays(inputs: Inputs) -> list[Any]:
    return [each.numpy() for each in inputs]


def onnx_file(job: Job, folder: Path) -> Path:
    """Its shapes are fixed, unless the job's batches differ in theirs."""
    if not (path := folder / "model.onnx").exists():
        names = [f"input{number}" for number in range(len(job.input_sets[0]))]
        is_open = len({each[0].shape for each in job.input_sets}) > 1
        torch.onnx.export(
            job.module,
            job.input_sets[0],
            path,
            dynamo=False,
            opset_version=17,
            input_names=names,
            dynamic_axes={name: {0: "batch", 1: "tokens"} for name in names} if is_open else None,
        )
    return path


def with_onnx_runtime(job: Job, folder: Path) -> Contender:
    import onnxruntime
    from onnxruntime.quantization import quantize_dynamic

    path = onnx_file(job, folder)
    if job.is_int8:
        quantize_dynamic(path, path := folder / "int8.onnx", per_channel=True)

    def start(threads: int) -> Callable[..., Any]:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(path, options)
        names = [each.name for each in session.get_inputs()]
        return lambda *inputs: session.run(None, dict(zip(names, inputs, strict=True)))[0]

    return Contender(start, as_arrays)


def with_openvino(job: Job, folder: Path) -> Contender:
    # Without this, importing OpenVINO reports to its makers.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import nncf
    import openvino

    source = openvino.Core().read_model(onnx_file(job, folder))
    if job.is_int8:
        samples = nncf.Dataset([as_arrays(each) for each in job.input_sets[:16]])
        with contextlib.redirect_stdout(None):
            source = nncf.quantize(source, samples, model_type=nncf.ModelType.TRANSFORMER)

    def start(threads: int) -> Callable[..., Any]:
        # On some CPUs it would otherwise compute in bf16.
        settings = {
            "INFERENCE_NUM_THREADS": threads,
            "INFERENCE_PRECISION_HINT": "f32",
            "ENABLE_CPU_PINNING": False,
        }
        model = openvino.Core().compile_model(source, "CPU", settings)
        infer = functools.partial(
            model.create_infer_request().infer, share_inputs=True, share_outputs=True
        )
        return lambda *inputs: infer(inputs)[0]

    return Contender(start, as_arrays)


def with_ctranslate2(job: Job, folder: Path) -> Contender | None:
    import ctranslate2

    if job.hub_name is None:
        return None
    path = ctranslate2.converters.TransformersConverter(job.hub_name).convert(str(folder / "ct2"))

    def start(threads: int) -> Callable[..., Any]:
        kind = "int8" if job.is_int8 else "float32"
        encoder = ctranslate2.Encoder(path, intra_threads=threads, compute_type=kind)
        return lambda sentences: encoder.forward_batch(sentences).last_hidden_state

    def without_padding(inputs: Inputs) -> list[Any]:
        return [[ids[mask == 1].tolist() for ids, mask in zip(*inputs, strict=True)]]

    return Contender(start, without_padding)


PEERS: dict[str, Callable[[Job, Path], Contender | None]] = {
    "eager": with_eager,
    "compile": with_inductor,
    "aoti": with_aot_inductor,
    "onednn": with_onednn,
    "ort": with_onnx_runtime,
    "openvino": with_openvino,
    "ct2": with_ctranslate2,
}
