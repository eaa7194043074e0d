from collections.abc import Callable, Sequence
from typing import Any

class Error(RuntimeError): ...

class ShapeError(Error):
    """A call's extents break a rule."""

class OutOfRangeError(Error, IndexError):
    """An id, an offset or another value in a tensor is not allowed."""

class Kernel:
    """One entry of a loaded library."""

    @property
    def name(self) -> str: ...
    @property
    def num_inputs(self) -> int: ...
    @property
    def arguments(self) -> list[tuple[str, int, int, int, tuple[int, ...], bool]]:
        """Of the inputs, then of the outputs: name, kind, type code, bits, shape, and if in-out."""

    @property
    def weights_file(self) -> bytes | None:
        """None unless it is a model's entry."""

    def open(self, path: bytes) -> Kernel:
        """The same entry, bound to the weights in this file if it is a model's."""

    def run(self, inputs: tuple[Any, ...], out: Any = None) -> Any:
        """A scalar is given as its bits, and a sparse tensor as its shape."""

class Dispatcher:
    """Finds the kernel for a function's arguments. `Dispatcher.h` has the contract."""

    def __init__(
        self, specialize: Callable[[tuple[Any, ...], dict[str, Any]], tuple[Kernel, Sequence[int]]]
    ) -> None: ...
    @staticmethod
    def forget_all() -> None: ...
    def run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any: ...

def load(image: bytes, name: str) -> list[Kernel]: ...
def create_memory_file() -> int:
    """Some builds of Python lack `os.memfd_create`."""

def inspect(value: object, name: str) -> tuple[int, int, tuple[int, ...], int] | None:
    """The type code, bits, shape and device type of a tensor; None for anything else."""

def identify_cpu() -> tuple[int, int, bool]: ...
def set_thread_count(count: int) -> None: ...
def thread_count() -> int: ...
def share_threads(library: str, count: Callable[[], int] | None) -> None: ...
def follow_default_stream(device: int, stream: int) -> None: ...
def synchronize() -> None: ...
def take_bad_ids() -> int: ...

__version__: str
