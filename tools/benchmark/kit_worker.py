"""Runs the kit's cases in turn for `run.py`, and prints the outcome of each as a line of JSON."""

import json
import os
import sys
import traceback
from pathlib import Path
from typing import Any

import torch

from kit_cases import all_cases
from kit_checks import Caller, check
from kit_race import kernel_times, race

HERE = Path(__file__).resolve().parent


def run_package_check(name: str, device: str) -> dict[str, Any]:
    # Here, so that a package that does not load fails only its own cases.
    import kit_package

    try:
        kit_package.CHECKS[name](device)
    except kit_package.Skipped as reason:
        return {"skipped": str(reason)}
    return {}


def run_libraries(name: str, manifest: dict[str, Any], flags: list[str]) -> dict[str, Any]:
    case = all_cases(manifest["shrink"])[name.replace("ptx-", "check-")]
    callers = {key: Caller(HERE / path) for key, path in manifest["cases"][name].items()}
    outcome: dict[str, Any] = {}
    try:
        with torch.device(manifest["target"]):
            workload = case.make()
            outputs = check(workload, callers, also_misaligned=not case.schedules)
        if case.schedules and "--no-race" not in flags:
            compiles = "--no-compile" not in flags
            outcome["times"] = race(workload, callers, outputs, case.rivals, compiles)
        if "--kernels" in flags:
            outcome["kernels"] = kernel_times(callers["default"], workload.input_sets[0] + outputs)
    finally:
        for caller in callers.values():
            caller.context.close()
    return outcome


def main() -> None:
    manifest = json.loads((HERE / "manifest.json").read_text())
    device, flags = manifest["target"], [each for each in sys.argv[1:] if each.startswith("--")]
    sys.path.insert(0, str(HERE / "package"))
    os.environ["SLUICE_CACHE_MB"] = "0"
    os.environ.pop("SLUICE_ARCH", None)
    if device == "cuda" and not torch.cuda.is_available():
        sys.exit("this kit is for a GPU, and PyTorch finds none")
    machine = torch.cuda.get_device_name() if device == "cuda" else "CPU"
    print(json.dumps({"machine": f"{machine}; PyTorch {torch.__version__}"}), flush=True)
    for name in sys.argv[1 + len(flags) :]:
        torch.manual_seed(0)
        try:
            if name.startswith("python-"):
                outcome = run_package_check(name, device)
            else:
                outcome = run_libraries(name, manifest, flags)
        except Exception as error:
            traceback.print_exc()
            outcome = {"failed": f"{type(error).__name__}: {error}"}
        # A failed capture leaves PyTorch's generator broken. The checks capture nothing.
        is_usable = "failed" not in outcome or name.startswith("check-")
        try:
            torch.randn(1, device=device).item()
        except RuntimeError as error:
            outcome, is_usable = {"failed": str(error)} | outcome, False
        print(json.dumps({"case": name} | outcome), flush=True)
        # After a fault on the card, only a new process can use it.
        if not is_usable:
            os._exit(1)


if __name__ == "__main__":
    main()
