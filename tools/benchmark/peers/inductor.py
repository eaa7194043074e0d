"""`torch.compile`, with static shapes."""

import torch
from torch._inductor import cpu_vec_isa

from contenders import Runner, as_list, repeat
from peers import Entrant
from rows import Recipe
from workloads import Workload


def idle() -> Runner:
    if not cpu_vec_isa.pick_vec_isa():
        raise SystemExit("torch.compile found no vector instruction set, so it is not at its best")
    return repeat(torch.compile(lambda x: -x), [(torch.empty(0),)])


def enter(_: Recipe, workload: Workload) -> Entrant | None:
    if not workload.compiles:
        return None
    torch.compiler.reset()
    sets = [workload.peer_inputs(inputs) for inputs in workload.input_sets]
    compiled = torch.compile(lambda *inputs: workload.peer(*inputs), dynamic=False)
    return Entrant(as_list(compiled(*sets[0])), repeat(compiled, sets))
