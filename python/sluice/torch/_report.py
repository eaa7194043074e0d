from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from .._compiler import judge


class Taken(NamedTuple):
    """A region that runs as one call of Sluice."""

    ops: tuple[str, ...]
    op_list: str

    @property
    def mlir(self) -> str:
        return judge([self.op_list])[0].text


class Left(NamedTuple):
    """An op that PyTorch runs."""

    op: str
    reason: str


@dataclass
class Report:
    """What the backend did with a model. Views and arithmetic on sizes count as neither."""

    taken: list[Taken] = field(default_factory=list)
    left: list[Left] = field(default_factory=list)

    def __str__(self) -> str:
        count = sum(len(region.ops) for region in self.taken)
        lines = [f"Sluice took {count} ops in {len(self.taken)} regions:"]
        for ops, times in Counter(region.ops for region in self.taken).items():
            lines.append(f"{times:6} x {', '.join(ops)}")
        lines.append(f"It left {len(self.left)} ops to PyTorch:")
        for (op, reason), times in Counter(self.left).most_common():
            lines.append(f"{times:6} x {op}: {reason}")
        return "\n".join(lines)
