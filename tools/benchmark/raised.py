"""Times what torch-mlir makes of small modules against the same modules in Sluice's own ops."""

import torch

import sluice
import sluice.torch
from contenders import repeat
from machine import cpu_name, restart_with_peer_settings
from race_report import format_table
from torch_mlir_modules import CASES, build, to_linalg
from turns import take_turns


def measure(name: str) -> list[str]:
    module, inputs = build(CASES[name])
    models = {
        "raised": sluice.compile(to_linalg(module, inputs)),
        "own": sluice.torch.export(module, inputs),
    }
    times = take_turns({key: repeat(model, [inputs]) for key, model in models.items()}, 9, 0.01)
    raised, own = times["raised"], times["own"]
    return [name, f"{1e6 * raised:.0f}", f"{1e6 * own:.0f}", f"{raised / own:.2f}"]


def main() -> None:
    restart_with_peer_settings()
    torch.set_num_threads(1)
    print(f"{cpu_name()}; one thread")
    lines = [measure(name) for name in CASES]
    print(format_table(["Module", "From torch-mlir, µs", "Own ops, µs", "Ratio"], lines), end="")


if __name__ == "__main__":
    main()
