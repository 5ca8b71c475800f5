"""What the extension asks of torch, answered through torch's Python interface."""

import ctypes
import hashlib
import numbers
import operator
import os
import sys
import threading
import types
from collections.abc import Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from . import errors, loader

# Whether ordinary tensors bypass `describe`, `bump_version` and `record_stream`.
calls_directly = False

# Torch's names, with those of signatures.
_DTYPES = {
    **{f"float{bits}": f"f{bits}" for bits in (16, 32, 64)},
    **{f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"u{bits}" for bits in (8, 16, 32, 64)},
    **{f"complex{bits}": f"c{bits}" for bits in (64, 128)},
    "bfloat16": "bf16",
    "float8_e4m3fn": "f8e4m3fn",
    "float8_e5m2": "f8e5m2",
    "bool": "bool",
}

# Shared with every other copy of this module, of any version, so its shape is fixed:
# `owners` maps the name of a SYCL kernel to the digest and the name of its library,
# and `process` is the id of the process that started the SYCL runtime, once one has.
_shared = types.ModuleType("_tch_xpu_sycl_kernels")
vars(_shared).update(owners={}, lock=threading.Lock())
_shared = sys.modules.setdefault(_shared.__name__, _shared)

# Torch has no annotations for these.
_without_overrides: Any = torch._C.DisableTorchFunction
_unpack_dual: Any = forward_ad.unpack_dual


def describe(
    kernel: str, argument: str, tensor: object, writes: bool
) -> tuple[int, Sequence[int], str, int, list[str]]:
    """Its address, sizes then strides, dtype, device and names of `TensorFlags`."""

    def refusal(wanted: str, found: str) -> errors.ArgumentError:
        return errors.ArgumentError(kernel, argument, wanted, found)

    if not isinstance(tensor, torch.Tensor):
        raise no_tensor(kernel, argument, tensor)
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise refusal("a tensor with plain memory", f"a {type(tensor).__name__}")
    with _without_overrides():
        if tensor.device.type not in ("cpu", "xpu"):
            raise refusal("a tensor on cpu or xpu", f"one on {tensor.device}")
        device = tensor.get_device()
        if tensor.layout != torch.strided or tensor.is_nested:
            return 0, (), "", device, ["NOT_STRIDED"]
        if not writes:
            refuse_gradient(kernel, argument, tensor)
        refuse_tangent(kernel, argument, tensor)
        address = _address(tensor, writes) if tensor.numel() else 0
        flags = {
            "NO_MEMORY": tensor.numel() != 0 and address == 0,
            "NOT_CONTIGUOUS": not tensor.is_contiguous(),
            "NEGATED": tensor.is_neg(),
            "CONJUGATED": tensor.is_conj(),
            "REQUIRES_GRAD": writes and tensor.requires_grad,
            "TRACED": writes and _is_traced(),
        }
        dtype = _DTYPES.get(str(tensor.dtype).removeprefix("torch."), "")
        layout = [*tensor.shape, *tensor.stride()]
        return address, layout, dtype, device, [f for f in flags if flags[f]]


def _is_traced() -> bool:
    """By `torch.jit.trace` or `make_fx`. Both pause while an operator runs."""
    proxies = sys.modules.get("torch.fx.experimental.proxy_tensor")
    return bool(torch._C._get_tracing_state() or (proxies and proxies.get_proxy_mode()))


def no_tensor(kernel: str, argument: str, value: object) -> errors.ArgumentError:
    found = "none" if value is None else f"a value of type {type(value).__name__}"
    return errors.ArgumentError(kernel, argument, "a tensor", found)


def refuse_gradient(kernel: str, argument: str, tensor: torch.Tensor) -> None:
    """Outputs have no history, so a backward pass would leave this input's part out."""
    if tensor.requires_grad and torch.is_grad_enabled():
        raise errors.ArgumentError(
            kernel,
            argument,
            "a tensor that does not require grad",
            "one that does: autograd cannot see through a kernel (use `detach()`, "
            "`torch.no_grad()` or a `torch.autograd.Function`)",
        )


def refuse_tangent(kernel: str, argument: str, tensor: torch.Tensor) -> None:
    if _unpack_dual(tensor).tangent is not None:
        wanted, found = "a tensor without a tangent", "a dual one of forward-mode AD"
        raise errors.ArgumentError(kernel, argument, wanted, found)


def _address(tensor: torch.Tensor, writes: bool) -> int:
    """The address of the first element, or 0 if no memory holds the elements."""
    offset = int(tensor.storage_offset()) * tensor.element_size()
    try:
        if offset + span(tensor) > tensor.untyped_storage().nbytes():
            return 0
        address = tensor.data_ptr()
    except RuntimeError:
        # Such as a wrapper of `vmap`, which has no storage.
        return 0
    return address if address > offset else 0


def span(tensor: torch.Tensor) -> int:
    """The bytes from its first element to the end of its last. It has some."""
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    last = sum((size - 1) * stride for size, stride in steps)
    return (last + 1) * tensor.element_size()


def scratch(device: str, size: int) -> tuple[torch.Tensor, int]:
    """New bytes, and their address."""
    tensor = _real_tensor(device, size)
    with _without_overrides():
        return tensor, tensor.data_ptr()


def scalar(kernel: str, argument: str, value: object) -> bool | int | float:
    """A number of another type, such as NumPy's, as a built-in one."""
    if isinstance(value, numbers.Integral):
        return operator.index(value)
    if isinstance(value, numbers.Real):
        return float(value)
    kind = type(value)
    if kind.__module__ == "numpy" and kind.__name__ in ("bool", "bool_"):
        return bool(value)
    raise no_number(kernel, argument, value)


def no_number(kernel: str, argument: str, value: object) -> errors.ArgumentError:
    found = f"a value of type {type(value).__name__}"
    return errors.ArgumentError(kernel, argument, "a number or a bool", found)


def in_order(
    kernel: str,
    names: dict[str, bool],
    args: tuple[object, ...],
    kwargs: dict[str, object],
) -> tuple[object, ...]:
    """The arguments of a call with keywords, by position.

    `names` tells of each whether it has a default.
    """
    rest = list(names)[len(args) :]
    if not {name for name in rest if not names[name]} <= kwargs.keys() <= set(rest):
        found = f"{len(args)} by position, and {', '.join(kwargs)}"
        wanted = f"{len(names)} arguments ({', '.join(names)})"
        raise errors.ArgumentError(kernel, None, wanted, found)
    return (*args, *(kwargs.get(name) for name in rest))


def bump_version(kernel: str, tensor: torch.Tensor) -> None:
    if tensor.is_inference() and not torch.is_inference_mode_enabled():
        found = "an inference tensor, outside inference mode (see `clone()`)"
        raise errors.ArgumentError(kernel, None, "outputs that may be written", found)
    torch.autograd.graph.increment_version(tensor)


def record_stream(tensor: torch.Tensor) -> None:
    with _without_overrides():
        tensor.record_stream(torch.accelerator.current_stream(tensor.get_device()))


def open_device(device: torch.device | str) -> int:
    """Has torch initialise a device. Returns its XPU index, or -1 for the CPU."""
    try:
        if torch.device(device).type in ("cpu", "xpu"):
            return _real_tensor(device).get_device()
    except (RuntimeError, AssertionError) as error:
        raise errors.DeviceError(f"cannot use the device {device}: {error}") from error
    raise errors.DeviceError(f"wanted the device cpu, xpu or xpu:N, found {device}")


def claim_runtime() -> bool:
    """Whether this is the process in which any copy of the extension first launched."""
    return bool(vars(_shared).setdefault("process", os.getpid()) == os.getpid())


def default_device() -> int:
    """The device of a launch that has no tensor."""
    chosen = os.environ.get("TCH_XPU_DEVICE", "").strip().lower()
    return open_device(chosen or ("xpu" if torch.xpu.is_available() else "cpu"))


def xpu_functions() -> list[int]:
    """The addresses of torch's functions to get a queue, and get and set the device."""
    name = "torch_xpu.dll" if sys.platform == "win32" else "libtorch_xpu.so"
    path = loader.loaded_file(name)
    if path is None:
        raise errors.DeviceError(f"wanted PyTorch's {name} in the process, found none")
    library = ctypes.CDLL(path)
    verbs = (
        "get_current_xpu_stream",
        "get_current_xpu_device",
        "set_current_xpu_device",
    )
    functions = (library[f"aoti_torch_{verb}"] for verb in verbs)
    return [ctypes.cast(function, ctypes.c_void_p).value or 0 for function in functions]


def direct_layout() -> tuple[list[type], int, list[str | None], list[int]] | None:
    """The plain tensor types, where they hold their `at::Tensor`, each dtype, and the
    dispatch keys that a tracer turns on."""
    path = loader.loaded_file("libtorch_cpu.so")
    if path is None or os.environ.get("TCH_XPU_PYTHON_PORTABLE", "0") not in ("", "0"):
        return None
    library = ctypes.CDLL(path)
    codes = {library[f"aoti_torch_dtype_{name}"](): _DTYPES[name] for name in _DTYPES}
    dtypes = [codes.get(code) for code in range(max(codes) + 1)]
    parse_key: Any = torch._C._parse_dispatch_key
    keys = [int(parse_key(name)) for name in ("Tracer", "Python", "PreDispatch")]
    # An `at::Tensor` is one pointer, which `_cdata` gives. It has moved between releases.
    tensor = _real_tensor("cpu")
    for offset in range(object.__basicsize__, torch._C.TensorBase.__basicsize__, 8):
        if ctypes.c_size_t.from_address(id(tensor) + offset).value == tensor._cdata:
            return [torch.Tensor, torch.nn.Parameter], offset, dtypes, keys
    return None


def claim_kernels(
    library: str, image: bytes, kernels: list[str]
) -> tuple[list[str], tuple[str, str] | None]:
    """The names newly reserved for an image; or one that is taken, and by whom."""
    digest = hashlib.sha256(image).digest() if kernels else b""
    with _shared.lock:
        for kernel in kernels:
            owner, other = _shared.owners.get(kernel, (digest, library))
            if owner != digest:
                return [], (kernel, other)
        new = [kernel for kernel in kernels if kernel not in _shared.owners]
        _shared.owners.update(dict.fromkeys(new, (digest, library)))
        return new, None


def release_kernels(kernels: list[str]) -> None:
    with _shared.lock:
        for kernel in kernels:
            del _shared.owners[kernel]


def _real_tensor(device: torch.device | str, size: int = 1) -> torch.Tensor:
    """Also inside a mode that fakes or traces tensors."""
    with _without_overrides(), torch._C._DisableTorchDispatch():
        return torch.empty(size, dtype=torch.uint8, device=device)
