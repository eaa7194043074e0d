"""What Sluice costs: a compile, a call, a start from the cache, and `torch.compile` on models.

`./dev costs` runs it on the development build. For a release's figures, run it with an installed
package.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Sequence
from typing import Any

from machine import restart_with_peer_settings

MODELS = ["sentence-transformers/all-MiniLM-L6-v2", "distilbert/distilgpt2"]
BATCHES = [(1, 16), (8, 128)]
CALLS = {
    "layer_norm 8 x 768": ("F.layer_norm", "(x, (768,), w, w)"),
    "embedding_bag, 16 bags of 20": ("F.embedding_bag", "(ids, table, offsets, mode='sum')"),
    "embedding, 2 ids": ("F.embedding", "(pair, table)"),
    "pad 2 x 2": ("F.pad", "(small, (1, 1))"),
    "tril 2 x 2": ("torch.tril", "(small)"),
}
FIRST_USE = """
import numpy as np, time
x = np.ones((8, 768), np.float32)
start = time.perf_counter()
import sluice
sluice.layer_norm(x, (768,), x[0], x[0])
print(time.perf_counter() - start)
"""


def in_turns(timers: Sequence[Callable[[], float]], rounds: int) -> list[float]:
    samples = [[timer() for timer in timers] for _ in range(rounds + 1)]
    return [statistics.median(column) for column in zip(*samples[1:], strict=True)]


def seconds_each(timer: timeit.Timer, calls: int) -> Callable[[], float]:
    return lambda: timer.timeit(calls) / calls


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def time_calls() -> None:
    import torch

    import sluice.torch

    torch.set_num_threads(1)
    names = {
        "torch": torch,
        "F": torch.nn.functional,
        "sluice": sluice,
        "x": torch.randn(8, 768),
        "w": torch.randn(768),
        "table": torch.randn(100_000, 64),
        "ids": torch.randint(100_000, (320,)),
        "offsets": torch.arange(0, 320, 20),
        "pair": torch.tensor([1, 2]),
        "small": torch.randn(2, 2),
    }
    print_row("Call, µs", "PyTorch eager", "`sluice`", "`sluice.torch`")
    for label, (eager, arguments) in CALLS.items():
        op = eager.partition(".")[2]
        calls = [name + arguments for name in (eager, f"sluice.{op}", f"sluice.torch.{op}")]
        for call in calls[1:]:
            torch.testing.assert_close(eval(call, names), eval(calls[0], names))
        timers = [seconds_each(timeit.Timer(call, globals=names), 2000) for call in calls]
        print_row(label, *(f"{each * 1e6:.1f}" for each in in_turns(timers, 25)))


def run_alone(*arguments: str, cache: str) -> Any:
    caches = {"SLUICE_CACHE_DIR": cache, "TORCHINDUCTOR_CACHE_DIR": cache}
    output = subprocess.check_output([sys.executable, *arguments], env=os.environ | caches)
    return json.loads(output.splitlines()[-1])


def time_first_use() -> None:
    def cold() -> float:
        with tempfile.TemporaryDirectory() as empty:
            return float(run_alone("-c", FIRST_USE, cache=empty))

    with tempfile.TemporaryDirectory() as kept:
        times = in_turns([cold, lambda: run_alone("-c", FIRST_USE, cache=kept)], 9)
    print_row("Import and first call, ms", "Empty cache", "From the cache")
    print_row("layer_norm", *(f"{each * 1e3:.0f}" for each in times))


def measure_model(name: str, backend: str) -> dict[str, Any]:
    import torch
    from transformers import AutoModel

    import sluice.torch  # noqa: F401 (it registers the backend)

    model = AutoModel.from_pretrained(name).eval()
    compiled = torch.compile(model, backend=backend, dynamic=False)
    found: dict[str, Any] = {"ratios": [], "error": 0.0}
    with torch.no_grad():
        for shape in BATCHES:
            ids = torch.randint(1000, 20000, shape)
            expected = model(ids)[0]
            start = time.perf_counter()
            error = (compiled(ids)[0] - expected).abs().max() / expected.abs().max()
            found.setdefault("first", time.perf_counter() - start)
            found["error"] = max(found["error"], float(error))
            timers = [
                timeit.Timer("f(ids)", globals={"f": f, "ids": ids}) for f in (model, compiled)
            ]
            eager, own = in_turns([seconds_each(timer, 1) for timer in timers], 21)
            found["ratios"].append(f"{eager / own:.2f} ({eager * 1e3:.1f} ms)")
    return found


def time_models() -> None:
    batches = [f"Speed-up over eager, {rows} x {tokens}" for rows, tokens in BATCHES]
    print_row("Model", "Backend", "First call, s", *batches, "Largest error")
    for name in MODELS:
        for backend in ("sluice", "inductor"):
            with tempfile.TemporaryDirectory() as empty:
                found = run_alone(__file__, "--model", name, backend, cache=empty)
            first, error = f"{found['first']:.1f}", f"{found['error']:.0e}"
            print_row(name.partition("/")[2], backend, first, *found["ratios"], error)


def time_long_graphs() -> None:
    from long_graphs import print_long_graphs

    print_long_graphs()


def time_compiler() -> None:
    from compiler_costs import print_compiler_costs, print_encoder_costs

    print_compiler_costs()
    print_encoder_costs()


def main() -> None:
    parts = {
        "compiler": time_compiler,
        "graphs": time_long_graphs,
        "calls": time_calls,
        "start": time_first_use,
        "models": time_models,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--model", nargs=2, help=argparse.SUPPRESS)
    given = parser.parse_args()
    restart_with_peer_settings()
    if given.model:
        print(json.dumps(measure_model(*given.model)))
        return
    for name, part in parts.items():
        if given.only in (None, name):
            part()
            print()


if __name__ == "__main__":
    main()
