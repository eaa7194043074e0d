"""XLA, through `jax.jit`."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import torch

from contenders import Runner, repeat
from peers import Entrant
from peers.jax_jobs import Job, find_job
from rows import Recipe
from workloads import Workload

jax.config.update("jax_cpu_enable_async_dispatch", False)


def start(job: Job, argument_sets: Sequence[Sequence[Any]]) -> Entrant:
    compiled = jax.jit(job)
    results = [torch.from_dlpack(each) for each in jax.tree.leaves(compiled(*argument_sets[0]))]
    return Entrant(results, repeat(lambda *x: jax.block_until_ready(compiled(*x)), argument_sets))


def idle() -> Runner:
    return start(jnp.negative, [[jnp.zeros(1)]]).run


def enter(recipe: Recipe, workload: Workload) -> Entrant | None:
    found = find_job(recipe, workload)
    return start(*found) if found else None
