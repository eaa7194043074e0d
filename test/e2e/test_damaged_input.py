"""Random flags, and graphs that are changed or cut short, give a result or a diagnostic."""

import random
import re

import pytest

from harness import ROOT, capped, error_of, sluice
from random_graph import RandomGraph, random_choices

PAD = ROOT / "examples/pad.mlir"
FLAGS = "--shape --input --output --entry --grad --arch --schedule --threads --vector-bits".split()
PIECES = [
    *"x y = ? , : [ ] - . % 0 1 7 1e9 x86-64-v3 lanes pad é \\ ' \" nan".split(),
    " ",
    "9" * 19,
]


@pytest.mark.parametrize("seed", range(4))
def test_random_flags_never_crash(tmp_path, seed):
    draw = random.Random(seed)
    for _ in range(25):
        flag, value = draw.choice(FLAGS), "".join(draw.choices(PIECES, k=draw.randint(0, 6)))
        inputs = ["--input", "x=[[1,2,3]]"] * (flag != "--input")
        words = ("run", PAD, *inputs, f"{flag}={draw.choice(['', 'x='])}{value}")
        result = sluice(*words, check=False, cwd=tmp_path, errors="replace", preexec_fn=capped)
        assert result.returncode in (0, 1, 2) and result.stderr.count("\n") <= 5, words


GRAPHS = [
    *re.findall(r"```mlir\n(.*?)```", (ROOT / "docs/ops.md").read_text(), re.S),
    *(path.read_text() for path in sorted(ROOT.glob("examples/*.mlir"))),
    *(
        re.sub(r"//.*", "", case)
        for folder in ("Prepare", "Gradient", "Fusion")
        for path in sorted(ROOT.glob(f"test/passes/{folder}/*.mlir"))
        for case in path.read_text().split("// -----")
        if "expected-error" not in case
    ),
]
NUMBERS = [0, 1, 2, 3, 7, -1, -2, 33, 2**16 + 1, 2**31, 2**32 + 1, 2**52, 2**63 - 1, -(2**63)]
TYPES = "f16 bf16 f32 f64 f80 f8E5M2 i1 i4 i8 ui8 si16 i32 ui64 i64 i128 index complex<f32>".split()
# A pattern, and what may take its place. With none, another of its matches does.
CHANGES = [
    (r"(?<=[<x])(\d+|\?)(?=x)", [*filter(lambda x: x >= 0, NUMBERS), *"????"]),
    (r"(?<=[<x])(\d+|\?)x", ["", "?x?x", "1x?x", "0x4x"]),
    (r"(?<=[ \[])-?\d+(?![.\dx])", NUMBERS),
    (r"\d+\.\d+(e-?\d+)?", ["0.0", "-1.0", "0.5", "1.0e308", "1.0e-320"]),
    (r"(?<=[<x ])(b?f|u?i)\d+\b", TYPES),
    (r"tensor<[^>]*>", None),
    (r"%\w+", None),
    (r"\b(sum|mean|max|constant|reflect|replicate|circular)\b", "sum mean max circular".split()),
]


def change(text, draw):
    """Mostly in all places alike, which tends to keep the graph valid."""
    pattern, choices = draw.choice(CHANGES)
    if not (found := list(re.finditer(pattern, text))):
        return text
    old = draw.choice(found)
    new = str(draw.choice(choices or [each[0] for each in found]))
    if choices is None or draw.random() < 0.2:
        return text[: old.start()] + new + text[old.end() :]
    return re.sub(pattern, lambda each: new if each[0] == old[0] else each[0], text)


def compile_a_changed_graph(seed):
    draw = random.Random(seed)
    text = draw.choice(GRAPHS)
    if seed % 3 == 0 and (graph := RandomGraph(random_choices(seed)[:4])).outputs:
        text = graph.text("f")
    for _ in range(draw.randint(1, 3)):
        text = change(text, draw)
    flags = draw.choice([[], [], ["--plain"], ["--target=cuda"], ["--bad-ids=skip"]])
    if (floats := re.findall(r"%(\w+): tensor<[^>]*f\d+>", text)) and draw.random() < 0.4:
        flags.append(f"--grad={draw.choice(floats)}")
    words = ("compile", "-", "--emit=llvm", "--verify-each", *flags)
    return sluice(*words, input=text, check=False, preexec_fn=capped), f"{flags}\n{text}"


@pytest.mark.parametrize(
    "first_seed",
    [0, 50, 100, *(pytest.param(x, marks=pytest.mark.full) for x in range(150, 400, 50))],
)
def test_changed_graphs_never_crash(first_seed):
    statuses = set()
    for seed in range(first_seed, first_seed + 50):
        result, case = compile_a_changed_graph(seed)
        assert result.returncode in (0, 1) and result.stderr.count("\n") <= 5, case + result.stderr
        statuses.add(result.returncode)
    assert statuses == {0, 1}


def test_bytecode_that_is_cut_short(tmp_path):
    whole = (ROOT / "test/compatibility/abi1/graphs.mlirbc").read_bytes()
    for size in range(0, len(whole), 97):
        (tmp_path / "g.mlirbc").write_bytes(whole[:size])
        assert "g.mlirbc" in error_of("check", tmp_path / "g.mlirbc", errors="replace")
