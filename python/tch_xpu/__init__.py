"""Runs Intel SYCL and ESIMD kernels on PyTorch tensors, on PyTorch's own XPU queue.

    scale = tch_xpu.Library("libscale.so").kernel(
        "scale(x: In<f32, [n]>, y: Out<f32, [n]>, n: i64, factor: f32, queue)"
    )
    scale(x, y, 3.0)

Importing the package loads neither torch nor a SYCL runtime. The first `Library` does.
"""

from typing import TYPE_CHECKING

from ._load import load, load_inline
from ._runtime import loader as _loader
from ._runtime.errors import (
    ArgumentError,
    BuildError,
    DeviceError,
    Error,
    Fault,
    KernelError,
    LoadError,
    Sampled,
    SignatureError,
)
from ._runtime.library import Library

if TYPE_CHECKING:
    from ._runtime._native import Kernel
else:

    def __getattr__(name: str) -> object:
        if name == "Kernel":
            return _loader.extension().Kernel
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "ArgumentError",
    "BuildError",
    "DeviceError",
    "Error",
    "Fault",
    "Kernel",
    "KernelError",
    "Library",
    "LoadError",
    "Sampled",
    "SignatureError",
    "load",
    "load_inline",
]
