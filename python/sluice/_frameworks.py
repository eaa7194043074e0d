"""What the native code needs to know about each type of tensor."""

import operator
import sys
from collections.abc import Callable
from typing import Any

from . import _native, _runtime
from ._native import Error
from ._types import BY_CODE

CPU_DEVICES = (1, 3)
CUDA_DEVICES = (2, 13)
# What DLPack calls the default stream, and a consumer that needs no ordering.
_LEGACY_DEFAULT_STREAM, _NO_STREAM = 1, -1


class Plain:
    """Any type with `__dlpack__`. Results are made by its package's `from_dlpack`."""

    is_numpy = False
    is_opaque = False
    """Its memory may not be read directly."""
    tracks_gradient: Callable[[Any], bool] | None = None
    is_recording: Callable[[], bool] | None = None
    is_encoded: Callable[[Any], bool] | None = None
    """Its memory does not hold its values as they are."""
    lacks_memory: Callable[[Any], bool] | None = None
    """Asked only if its address is very low. It raises unless `copy` can give the values."""
    find_allocator: Callable[[int, int, int, int], tuple[Callable[..., Any], Any]] | None = None
    """From DLPack's type code and bits, and device type and number, to a function and a type. The
    function takes a shape, strides and that type. Without this, results are made through DLPack."""
    current_stream: Callable[[int], int] | None = None
    """From a GPU's number, for a framework with `find_allocator` and no exchange table."""
    takes_pending_results = False
    """It tells `__dlpack__` which stream will read a result, and keeps the result until then."""
    is_watched: Callable[[], bool] | None = None
    """A quick test, once for each call, of whether `check_watched` may have something to say."""
    refusal = ""
    assign: Callable[[Any, Any], object] | None = staticmethod(
        lambda place, values: operator.setitem(place, ..., values)
    )
    """None if tensors never change."""

    def __init__(self, kind: type, package: Any) -> None:
        self.package = package
        self.exchange = getattr(kind, "__dlpack_c_exchange_api__", None)

    def export(self, tensor: Any) -> object:
        is_on_gpu = tensor.__dlpack_device__()[0] in CUDA_DEVICES
        stream = _LEGACY_DEFAULT_STREAM if is_on_gpu else None
        try:
            return tensor.__dlpack__(stream=stream, max_version=(1, 0))
        except TypeError:
            return tensor.__dlpack__(stream=stream)

    def adopt(self, result: Any) -> Any:
        if hasattr(self.package, "from_dlpack"):
            return self.package.from_dlpack(result)
        if result.__dlpack_device__()[0] in CUDA_DEVICES:
            return result
        import numpy

        return numpy.from_dlpack(result)

    def copy(self, tensor: Any) -> Any:
        """With contiguous, aligned rows."""
        if hasattr(self.package, "ascontiguousarray"):
            return self.package.ascontiguousarray(tensor)
        import numpy

        return numpy.from_dlpack(tensor).copy()

    def check_watched(self, tensor: Any) -> None:
        """Raises if the framework would take the result of a call on this tensor for a constant."""

    def mark_written(self, tensor: Any) -> None:
        """Called on an `out` that a kernel has filled."""

    def __dlpack__(self) -> None:
        """Makes this class stand for the results of a call that has no tensors."""


class _NumPy(Plain):
    is_numpy = True

    def copy(self, tensor: Any) -> Any:
        return tensor.astype(tensor.dtype.newbyteorder("="), order="C")


class _Pending:
    """A result that the default stream may still be computing."""

    def __init__(self, result: Any) -> None:
        self._result = result

    def __dlpack_device__(self) -> Any:
        return self._result.__dlpack_device__()

    def __dlpack__(self, *, stream: int | None = None, **options: Any) -> Any:
        if stream is not None and stream > _LEGACY_DEFAULT_STREAM:
            _native.follow_default_stream(self.__dlpack_device__()[1], stream)
        return self._result.__dlpack__(**options)


class _Jax(Plain):
    assign = None
    takes_pending_results = True

    def adopt(self, result: Any) -> Any:
        is_on_gpu = result.__dlpack_device__()[0] in CUDA_DEVICES
        return super().adopt(_Pending(result) if is_on_gpu else result)


class _CuPy(Plain):
    def __init__(self, kind: type, package: Any) -> None:
        super().__init__(kind, package)
        self.find_allocator = self._find_allocator
        self.current_stream = self._current_stream

    def _current_stream(self, number: int) -> int:
        with self.package.cuda.Device(number):
            return int(self.package.cuda.get_current_stream().ptr)

    def _find_allocator(self, code: int, bits: int, device_type: int, number: int) -> Any:
        cupy = self.package

        def allocate(shape: Any, strides: Any, dtype: Any) -> Any:
            with cupy.cuda.Device(number):
                return cupy.empty(shape, dtype)

        name = BY_CODE[code, bits].name
        return allocate, numpy_bfloat16() if name == "bfloat16" else name

    def export(self, tensor: Any) -> object:
        return tensor.__dlpack__(stream=_NO_STREAM)


class _JaxTracer(_Jax):
    is_opaque = True
    refusal = (
        "is a JAX tracer: call Sluice outside jit, grad and vmap, or through jax.pure_callback"
    )


def _lacks_memory(tensor: Any) -> bool:
    """Autograd passes zeros on without any."""
    if tensor._is_zerotensor():
        return True
    if tensor.untyped_storage().nbytes() == 0 < tensor.numel():
        raise Error("its storage has been freed")
    return False


def _paddle_tracks_gradient(tensor: Any) -> bool:
    # This is asked before a tensor is read, and Paddle crashes if it lends one of these.
    if not tensor.is_dense() or not (tensor._is_initialized() or 0 in tensor.shape):
        raise Error("a tensor is sparse, or has no memory")
    return not tensor.stop_gradient


class _Torch(Plain):
    lacks_memory = staticmethod(_lacks_memory)
    tracks_gradient = operator.attrgetter("requires_grad")
    refusal = "needs a gradient: detach it, or for a single op use sluice.torch"

    def __init__(self, kind: Any, package: Any) -> None:
        super().__init__(kind, package)
        self.is_encoded = package._C.TensorBase.is_neg
        self.find_allocator = self._find_allocator
        self.is_recording = package.is_grad_enabled
        is_tracing, forward_mode = package._C._is_tracing, package.autograd.forward_ad
        dispatch_modes = package._C._len_torch_dispatch_stack
        function_modes = package._C._len_torch_function_stack
        self.is_watched = lambda: bool(
            is_tracing() or dispatch_modes() or function_modes() or forward_mode._current_level >= 0
        )
        if kind.__torch_dispatch__ is not package.Tensor.__torch_dispatch__:
            self.is_opaque = True
            self.refusal = f"is a {kind.__name__}, which only sluice.torch can take"

    def _find_allocator(self, code: int, bits: int, device_type: int, number: int) -> Any:
        """PyTorch can resize only memory of its own, or hold it for a stream or a CUDA graph."""
        torch = self.package

        def on_gpu(shape: Any, strides: Any, dtype: Any) -> Any:
            return torch.empty_strided(shape, strides, dtype=dtype, device=f"cuda:{number}")

        # Inductor's, which takes a fifth of the time of `torch.empty`.
        on_cpu = torch._C._dynamo.guards._empty_strided_cpu
        dtype = getattr(torch, BY_CODE[code, bits].name)
        return on_gpu if device_type in CUDA_DEVICES else on_cpu, dtype

    def export(self, tensor: Any) -> object:
        return super().export(tensor.detach())

    def copy(self, tensor: Any) -> Any:
        return tensor.detach().clone(memory_format=self.package.contiguous_format)

    def check_watched(self, tensor: Any) -> None:
        torch = self.package
        # `make_fx` has imported this, if it is at work.
        proxies = sys.modules.get("torch.fx.experimental.proxy_tensor")
        if torch._C._is_tracing() or (proxies and proxies.get_proxy_mode() is not None):
            raise Error("PyTorch is tracing, and can record only the functions of sluice.torch")
        if torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None:
            raise Error("there are no forward-mode gradients")

    def mark_written(self, tensor: Any) -> None:
        self.package.autograd.graph.increment_version(tensor)


class _Paddle(Plain):
    tracks_gradient = staticmethod(_paddle_tracks_gradient)
    refusal = "needs a gradient: use sluice.paddle, or detach it"

    def __init__(self, kind: type, package: Any) -> None:
        super().__init__(kind, package)
        self.is_recording = package.is_grad_enabled

    def copy(self, tensor: Any) -> Any:
        return tensor.detach().contiguous()


def describe(kind: type) -> Plain | None:
    """None if it is no type of tensor."""
    if (jax := sys.modules.get("jax")) and issubclass(kind, jax.core.Tracer):
        return _JaxTracer(kind, jax.numpy)
    if not hasattr(kind, "__dlpack__"):
        return None
    _runtime.follow_torch()
    for name, base, framework in (
        ("numpy", "ndarray", _NumPy),
        ("torch", "Tensor", _Torch),
        ("paddle", "Tensor", _Paddle),
        ("jax", "Array", _Jax),
        ("cupy", "ndarray", _CuPy),
    ):
        package = sys.modules.get(name)
        if package and issubclass(kind, getattr(package, base)):
            return framework(kind, package.numpy if framework is _Jax else package)
    return Plain(kind, sys.modules.get(kind.__module__.partition(".")[0]))


def numpy_bfloat16() -> Any:
    import numpy

    try:
        import ml_dtypes
    except ImportError:
        raise Error("NumPy needs the package ml_dtypes for bfloat16") from None
    return numpy.dtype(ml_dtypes.bfloat16)
