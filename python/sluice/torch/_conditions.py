"""The sizes for which a traced program does what its module does."""

from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import Node
from torch.utils._pytree import tree_leaves
from torch.utils._sympy.functions import Min

from ._steps import aten, example_of

# Each with the axis that it cuts unless it is given one.
_SPLITS = {"split": 0, "chunk": 0, "tensor_split": 0, "vsplit": 0, "hsplit": 1, "dsplit": 2}


def is_pytorchs(path: str) -> bool:
    return Path(path).is_relative_to(Path(torch.__file__).parent)


def _is_users(path: str) -> bool:
    """What PyTorch's C++ decides is put down to the nearest Python, which may be `export`'s."""
    return not is_pytorchs(path) and Path(path) != Path(__file__).with_name("_export.py")


def _branches_taken(program: ExportedProgram) -> list[Any]:
    """Splits aside, those in PyTorch's own code only choose between ways to the same result."""
    examples = tree_leaves(
        [example_of(each) for each in program.graph.find_nodes(op="placeholder")]
    )
    extents = (n for each in examples if isinstance(each, torch.Tensor) for n in each.shape)
    shapes = next((each.node.shape_env for each in extents if isinstance(each, torch.SymInt)), None)
    if shapes is None:
        return []
    found = []
    for guard in shapes.guards:
        condition = guard.expr
        # A slice of a table of positions must be as long as the input.
        sides = sorted(condition.args, key=lambda side: isinstance(side, Min))
        if condition.is_Equality and isinstance(sides[1], Min) and sides[0] in sides[1].args:
            found += [shapes.simplify(sides[0]) <= x for x in sides[1].args if x.is_Integer]
        elif _is_users(getattr(guard.sloc.framework_loc, "filename", "")):
            found.append(shapes.simplify(condition))
    return found


def _same_pieces(node: Node) -> list[Any]:
    """When a split makes the pieces that it made of the example."""
    name = getattr(node.target, "_opname", "").removeprefix("unsafe_")
    if name not in _SPLITS or isinstance(node.args[1], list | tuple):
        return []
    x, number, *rest = (example_of(each) if isinstance(each, Node) else each for each in node.args)
    default_axis = min(_SPLITS[name], x.dim() - 1)
    extent = x.shape[rest[0] if rest else node.kwargs.get("dim", default_axis)]
    if name not in ("split", "chunk"):
        # The remainder is spread over the first pieces.
        remainder = extent % number
        return [] if isinstance(remainder, int) else [remainder == remainder.node.hint]
    size = number if name == "split" else (extent + number - 1) // number
    count = len(example_of(node))
    return [extent <= count * size, count == 1 or extent > (count - 1) * size]


def find_split_conditions(program: ExportedProgram) -> list[Any]:
    """Of a program that is not decomposed yet. The number of a split's pieces is compiled in."""
    graphs = (each.graph for each in program.graph_module.modules() if hasattr(each, "graph"))
    found = (each for graph in graphs for node in graph.nodes for each in _same_pieces(node))
    return [each.node.expr for each in found if isinstance(each, torch.SymBool)]


def find_conditions(program: ExportedProgram) -> list[Any]:
    """As SymPy expressions."""
    conditions = _branches_taken(program)
    for symbol, bounds in program.range_constraints.items():
        # As in PyTorch, a least size of 2 stands for any size.
        conditions += [symbol >= bounds.lower] if bounds.lower > 2 else []
        conditions += [symbol <= bounds.upper] if bounds.upper < 2**53 else []
    for node in program.graph.find_nodes(op="call_function", target=aten._assert_scalar.default):
        conditions += [example_of(each).node.expr for each in node.all_input_nodes]
    return list(dict.fromkeys(conditions))
