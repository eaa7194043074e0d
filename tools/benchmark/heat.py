"""One heat of the race: its rows at one instruction set and thread count, a line of JSON for each.

Most peers read both when they start, so `race.py` gives each heat a process.
"""

import gc
import importlib
import json
import logging
import os
import sys
import tempfile
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

import contenders
from rows import ROWS, Recipe
from turns import take_turns, without_overhead

MODULES = {
    "compiled": "inductor",
    "fbgemm": "fbgemm",
    "xla": "xla",
    "ort": "onnx_runtime",
    "onednn": "onednn",
    "iree": "iree_llvm",
}


def import_peers(names: list[str]) -> dict[str, ModuleType]:
    peers = {}
    for name in filter(MODULES.__contains__, names):
        try:
            peers[name] = importlib.import_module(f"peers.{MODULES[name]}")
        except ImportError as error:
            print(f"{name} is left out: {error}", file=sys.stderr)
    return peers


class Heat:
    def __init__(self, settings: dict[str, Any], folder: Path) -> None:
        self.settings, self.folder = settings, folder
        self.threads = len(os.sched_getaffinity(0))
        torch.set_num_threads(self.threads)
        self.peers = import_peers(settings["peers"])
        self.bare_loops = contenders.build_bare_loops(folder)
        # What a call from Python costs before any work. Each side's is taken off its times.
        self.idle = contenders.idle_runners() | {name: x.idle() for name, x in self.peers.items()}

    def race_workload(self, name: str, recipe: Recipe) -> dict[str, Any]:
        workload, flags = recipe(), ["--arch", self.settings["arch"]]
        entry = contenders.compile_sluice(
            Path(self.settings["sluice"]), workload, self.folder / name, flags
        )
        runners, expected = contenders.check_against_eager(entry, workload, self.threads)
        written = sum(x.nbytes for x in contenders.allocate_outputs(entry, workload.input_sets[0]))
        moves = contenders.Moves(workload.read_bytes, written, workload.gathered)
        runners["bare"] = contenders.bare_runner(self.bare_loops, moves, self.threads)
        absent = {}
        for peer, module in self.peers.items():
            try:
                if entrant := module.enter(recipe, workload):
                    contenders.check(peer, entrant.results, expected)
                    runners[peer] = entrant.run
            except NotImplementedError:
                absent[peer] = "fails"
            except AssertionError:
                absent[peer] = "wrong"
        if workload.paddle and "paddle" in self.settings["peers"]:
            jobs = [workload.paddle(*inputs) for inputs in workload.input_sets]
            contenders.check("Paddle", [torch.from_dlpack(jobs[0]().detach())], expected[:1])
            runners["paddle"] = contenders.on_one_thread(
                contenders.repeat(lambda job: job(), [[job] for job in jobs])
            )
        times = take_turns(runners, self.settings["rounds"])
        for key in times.keys() & self.idle:
            # It drifts with the machine, so it is measured anew.
            overhead = take_turns({key: self.idle[key]}, 3, 0.005)[key]
            times[key] = without_overhead(times[key], overhead)
        return {"seconds": times, "absent": absent}

    def race_row(self, name: str) -> dict[str, Any]:
        torch.manual_seed(0)
        if recipe := ROWS[name].recipe:
            return self.race_workload(name, recipe)
        from recommender_jobs import JOBS, measure

        job, others = JOBS[name](False), {}
        if job.moves:
            others["bare"] = contenders.bare_runner(self.bare_loops, job.moves, self.threads)
        return {"seconds": measure(job, self.settings["rounds"], others), "absent": {}}


def main() -> None:
    settings = json.loads(sys.argv[1])
    # Some peers print.
    results = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    logging.disable(logging.WARNING)
    # Once Paddle's copy of MKL is loaded, PyTorch's could no longer load its parts.
    torch.linalg.svdvals(torch.ones(2, 2) @ torch.ones(2, 2)).exp().erf()
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        heat = Heat(settings, Path(folder))
        for name in settings["rows"]:
            print(json.dumps({"row": name} | heat.race_row(name)), file=results, flush=True)
            gc.collect()


if __name__ == "__main__":
    main()
