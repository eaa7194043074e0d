"""InfiniCore's C API, called from C."""

import os
import subprocess
from pathlib import Path

import pytest

from device import IS_REAL, STAND_IN, library
from harness import ROOT, SLUICE, sluice
from test_ahead_of_time import STRICT, output_of

FOLDER = SLUICE.parents[1] / "lib"
TABLE, RESULT = "tensor<?x2xf32>", "tensor<?x?xf32>"
# The simulator runs IR and not PTX, so it needs the graphs that the library builds.
GRAPHS = {
    "one": f"""func.func @embedding(%table: {TABLE}, %ids: tensor<?xi64>) -> {RESULT} {{
        %result = sluice.embedding %table[%ids] : ({TABLE}, tensor<?xi64>) -> {RESULT}
        return %result : {RESULT} }}""",
    "two": f"""func.func @scaled_embedding(%table1: {TABLE}, %i1: tensor<?xui8>, %alpha1: f32,
            %table2: {TABLE}, %i2: tensor<?xui8>, %alpha2: f32) -> {RESULT} {{
        %result = sluice.scaled_embedding %table1[%i1] times %alpha1 plus %table2[%i2] times %alpha2
            : ({TABLE}, tensor<?xui8>, f32, {TABLE}, tensor<?xui8>, f32) -> {RESULT}
        return %result : {RESULT} }}""",
}


@pytest.fixture(scope="module")
def caller(tmp_path_factory):
    program = tmp_path_factory.mktemp("infinicore") / "caller"
    source = Path(__file__).with_name("infiniop_caller.c")
    linking = [f"-L{FOLDER}", f"-Wl,-rpath,{FOLDER}", "-lsluice_infiniop"]
    output_of("cc", "-std=c99", *STRICT, f"-I{ROOT / 'include'}", source, *linking, "-o", program)
    return program


def test_on_the_cpu(caller):
    assert output_of(caller) == "done\n"


@pytest.mark.parametrize("tables", GRAPHS)
def test_on_cuda(caller, tables, tmp_path):
    library()
    ir = tmp_path / "g.ll"
    ir.write_text(
        sluice("compile", "-", "--target=cuda", "--emit=llvm", input=GRAPHS[tables]).stdout
    )
    stand_in = {"LD_LIBRARY_PATH": str(STAND_IN.parent), "SLUICE_SIM_IR": str(ir)}
    assert output_of(caller, tables, env=os.environ | ({} if IS_REAL else stand_in)) == "done\n"


def test_the_library_exports_only_its_api():
    command = ["nm", "-D", "--defined-only", "-j", FOLDER / "libsluice_infiniop.so"]
    names = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert {name for name in names if not name.startswith("infini")} == {"sluice_infiniop_message"}
