"""IREE's LLVM CPU backend, on the StableHLO that JAX gives."""

import os
from collections.abc import Sequence
from typing import Any

import iree.compiler
import iree.runtime
import jax
import jax.numpy as jnp
import numpy as np
import torch

from contenders import Runner, repeat
from peers import Entrant
from peers.jax_jobs import Job, find_job
from rows import Recipe
from workloads import Workload

THREADS = len(os.sched_getaffinity(0))
FLAGS = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    f"--iree-llvmcpu-target-cpu={os.environ.get('IREE_TARGET_CPU', 'host')}",
    "--iree-opt-level=O2",
]
iree.runtime.flags.parse_flags(f"--task_topology_group_count={THREADS}")
# The second keeps the memory of results, as the other peers' heap does.
DEVICE = iree.runtime.get_driver(
    "local-task" if THREADS > 1 else "local-sync"
).create_default_device(allocators=["caching"])


def as_tensor(result: Any) -> torch.Tensor:
    return torch.from_dlpack(jnp.asarray(np.array(result.to_host())))


def start(job: Job, argument_sets: Sequence[Sequence[Any]]) -> Entrant:
    # The arrays themselves would bring JAX's sharding dialect along.
    types = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in argument_sets[0]]
    text = jax.jit(job, keep_unused=True).lower(*types).as_text()
    try:
        code = iree.compiler.compile_str(text, input_type="stablehlo", extra_args=FLAGS)
    except iree.compiler.CompilerToolError as error:
        raise NotImplementedError("IREE cannot compile it") from error
    config = iree.runtime.Config(device=DEVICE)
    module = iree.runtime.VmModule.copy_buffer(config.vm_instance, code)
    main = iree.runtime.load_vm_module(module, config).main
    moved: dict[int, Any] = {}

    def on_device(array: Any) -> Any:
        address = array.unsafe_buffer_pointer()
        if address not in moved:
            moved[address] = iree.runtime.asdevicearray(DEVICE, np.asarray(array))
        return moved[address]

    sets = [[on_device(each) for each in arguments] for arguments in argument_sets]
    results = main(*sets[0])
    results = results if isinstance(results, tuple | list) else [results]
    return Entrant([as_tensor(each) for each in results], repeat(main, sets))


def idle() -> Runner:
    return start(jnp.negative, [[jnp.zeros(1, jnp.float32)]]).run


def enter(recipe: Recipe, workload: Workload) -> Entrant | None:
    DEVICE.allocator.trim()
    found = find_job(recipe, workload)
    return start(*found) if found else None
