"""The machine that a benchmark runs on, and the environment in which the peers do their best."""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# ONNX Runtime has no such switch, and so keeps the widest vectors.
ONLY_AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "FBGEMM_ENABLE_INSTRUCTIONS": "AVX2",
    "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX512F,-AVX512VL,-AVX512BW,-AVX512DQ,-AVX512CD",
    "IREE_TARGET_CPU": "x86-64-v3",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "SLUICE_ARCH": "x86-64-v3",
    "TORCHINDUCTOR_CPP_MARCH": "x86-64-v3",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}


def cpu_fields() -> dict[str, str]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return {key.strip(): value.strip() for key, _, value in (x.partition(":") for x in lines)}


def cpu_name() -> str:
    fields = cpu_fields()
    return f"{fields['model name']} (family {fields['cpu family']}, model {fields['model']})"


def instruction_sets() -> list[str]:
    """Widest first."""
    return ["AVX-512", "AVX2"] if "avx512bw" in cpu_fields()["flags"].split() else ["AVX2"]


def peer_environment(isa: str | None = None) -> dict[str, str]:
    settings = {
        # Or the peers pay page faults on every output.
        "MALLOC_MMAP_THRESHOLD_": "4000000000",
        "MALLOC_TRIM_THRESHOLD_": "4000000000",
        "MALLOC_ARENA_MAX": "1",
        # Huge pages for every large tensor, on both sides.
        "THP_MEM_ALLOC_ENABLE": "1",
        "KMP_BLOCKTIME": "5",
        "JAX_PLATFORMS": "cpu",
    }
    # Without it, torch.compile from conda-forge falls back to scalar code and does not say so.
    sleef = Path(sys.base_prefix) / "lib" / "libsleef.so"
    if sleef.exists():
        settings["LD_PRELOAD"] = str(sleef)
    kept = {name: value for name, value in os.environ.items() if "OPENBLAS" not in name}
    return kept | settings | (ONLY_AVX2 if isa == "AVX2" else {})


def restart_with_peer_settings() -> None:
    """They are read when a process starts."""
    if (environment := peer_environment()) != os.environ:
        os.execve(sys.executable, [sys.executable, *sys.argv], environment)
