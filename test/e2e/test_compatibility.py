"""What earlier releases wrote still works. Nothing under test/compatibility may ever change."""

import subprocess

import pytest

from harness import ROOT, SLUICE, error_of, sluice

FROZEN = ROOT / "test/compatibility/abi1"


def printed(path):
    command = [SLUICE.with_name("sluice-opt"), path]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@pytest.mark.parametrize("name", ["graphs.mlir", "graphs.mlirbc"])
def test_graphs_keep_their_meaning_and_signatures(name):
    assert printed(FROZEN / name) == printed(FROZEN / "graphs.mlir")
    lines = sluice("check", FROZEN / name).stdout.splitlines()
    found = [x.split() for x in lines if x.startswith(("  in", "  out")) or not x.startswith(" ")]
    frozen = [x.split() for x in (FROZEN / "signatures.txt").read_text().splitlines()]
    # Bytecode does not keep the names of values.
    for words in (*found, *frozen) if name.endswith("bc") else ():
        del words[1:2]
    assert found == frozen


def test_a_caller_with_the_old_header_links_with_a_new_library(tmp_path):
    (graph := tmp_path / "mean_bags.mlir").write_bytes((FROZEN / "graphs.mlir").read_bytes())
    sluice("compile", graph, "--entry", "mean_bags", "-o", tmp_path)
    for library in (tmp_path / "libmean_bags.a", tmp_path / "libmean_bags.so"):
        command = ["cc", "-std=c99", FROZEN / "caller.c", library, "-pthread", "-o", "caller"]
        subprocess.run(command, check=True, cwd=tmp_path)
        subprocess.run([tmp_path / "caller"], check=True, env={"LD_LIBRARY_PATH": str(tmp_path)})


def test_an_old_library_runs():
    inputs = ["ids=[0,1,1]", "offsets=[0,2]", "table=[[1,2],[3,6]]"]
    result = sluice("run", FROZEN / "libmean_bags.so", *(f"--input={each}" for each in inputs))
    assert "[[2, 4],\n [3, 6]]" in result.stdout


def test_a_library_of_a_newer_abi_is_refused_by_name(tmp_path):
    (tmp_path / "future.c").write_text("const int sluice_library[4] = {99};")
    subprocess.run(["cc", "-shared", "future.c", "-o", "future.so"], check=True, cwd=tmp_path)
    assert "future.so has ABI version 99, but this" in error_of("run", tmp_path / "future.so")
