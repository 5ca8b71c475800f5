"""Gives a CPU build of PyTorch the part of `torch._C` that `torch.xpu` is written on."""

import ctypes
import json
import os
import subprocess
import sys
import types
from typing import Any

# It is only half imported, and gains its attributes here.
torch: Any = sys.modules["torch"]
_C: Any = torch._C


def _load() -> ctypes.CDLL:
    if _C._has_xpu:
        raise ImportError(
            "tch-xpu emulate needs a CPU build of PyTorch, and this is an XPU build"
        )
    command = [
        os.environ["TCH_XPU_EMULATE_COMMAND"],
        "emulated",
        "torch",
        torch.__path__[0],
    ]
    built = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if built.returncode != 0:
        raise ImportError(
            f"tch-xpu cannot give PyTorch {torch.__version__} a device; see above"
        )
    # An extension that is made of the crate tch-xpu would look beside libtorch.
    path = os.environ["TCH_XPU_LIBTORCH_XPU"] = os.fsdecode(built.stdout)
    # Extensions take their symbols of c10_xpu and torch_xpu from it.
    library = ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
    library.tch_xpu_emulated_properties.restype = ctypes.c_char_p
    library.tch_xpu_emulated_take_served.restype = ctypes.c_char_p
    library.tch_xpu_emulated_queue.restype = ctypes.c_void_p
    for of_stream in library.tch_xpu_emulated_queue, library.tch_xpu_emulated_priority:
        of_stream.argtypes = [ctypes.c_int, ctypes.c_int64]
    return library


_native = _load()
_GPUS = [line.split()[0] for line in os.environ["TCH_XPU_EMULATE_GPUS"].splitlines()]


class _XpuDeviceProperties(types.SimpleNamespace):
    pass


class _XpuStreamBase(_C.Stream):  # type: ignore[misc]
    def __new__(cls, priority: int = 0, **ids: int) -> Any:
        if ids:
            return super().__new__(cls, **ids)
        return super().__new__(cls, device="xpu", priority=priority)

    @property
    def sycl_queue(self) -> int:
        return int(_native.tch_xpu_emulated_queue(self.device_index, self.stream_id))

    @property
    def priority(self) -> int:
        return int(_native.tch_xpu_emulated_priority(self.device_index, self.stream_id))

    @staticmethod
    def priority_range() -> tuple[int, int]:
        return 1, -1


class _XpuEventBase(_C.Event):  # type: ignore[misc]
    def __new__(cls, enable_timing: bool = False) -> Any:
        return super().__new__(cls, device="xpu", enable_timing=enable_timing)

    @property
    def sycl_event(self) -> int:
        return int(self.event_id)


def _properties(device: int) -> _XpuDeviceProperties:
    text = _native.tch_xpu_emulated_properties(device).decode()
    if not text.startswith("{"):
        raise RuntimeError(text)
    return _XpuDeviceProperties(**json.loads(text))


def served_by_torch() -> set[str]:
    """The operators that torch's own kernels ran for the device since the last call."""
    return set(_native.tch_xpu_emulated_take_served().decode().split())


def _make_generators() -> None:
    generators = []
    for device in range(len(_GPUS)):
        _native.tch_xpu_emulated_default_generator()
        generators.append(torch.Generator(f"xpu:{device}"))
    torch.xpu.default_generators = tuple(generators)


def _init() -> None:
    torch.xpu._get_device_properties = _properties
    # Among these calls torch no longer waits for the device to be ready, which this one is part of.
    torch.xpu._queued_calls.insert(0, (_make_generators, []))


def _current_stream(device: int) -> tuple[int, int, int]:
    it = _C._accelerator_getStream(device)
    return it.stream_id, it.device_index, it.device_type


def _exchange_device(device: int) -> int:
    return -1 if device < 0 else int(_C._accelerator_exchangeDevice(device))


def install() -> None:
    xpu_type = int(_C._autograd.DeviceType.XPU)
    functions = {
        "init": _init,
        "XPUAllocator": type("_xpu_XPUAllocator", (), {}),
        "getDeviceCount": lambda: len(_GPUS),
        "getArchFlags": lambda: " ".join(dict.fromkeys(_GPUS)),
        "getDevice": _C._accelerator_getDeviceIndex,
        "setDevice": _C._accelerator_setDeviceIndex,
        "exchangeDevice": _exchange_device,
        "maybeExchangeDevice": _exchange_device,
        "canDeviceAccessPeer": lambda *devices: all(map(_properties, devices)),
        "synchronize": _C._accelerator_synchronizeDevice,
        "getCurrentStream": _current_stream,
        "getCurrentRawStream": lambda device: (
            torch.xpu.current_stream(device).sycl_queue
        ),
        "getStreamFromExternal": lambda queue, device: (queue, device, xpu_type),
        "setStream": lambda **ids: _C._accelerator_setStream(_C.Stream(**ids)),
        "emptyCache": _C._accelerator_emptyCache,
        "memoryStats": _C._accelerator_getDeviceStats,
        "resetPeakMemoryStats": _C._accelerator_resetPeakStats,
        "resetAccumulatedMemoryStats": _C._accelerator_resetAccumulatedStats,
        "getMemoryInfo": _C._accelerator_getMemoryInfo,
    }
    for name, function in functions.items():
        setattr(_C, f"_xpu_{name}", function)
    for kind in _XpuDeviceProperties, _XpuStreamBase, _XpuEventBase:
        setattr(_C, kind.__name__, kind)
    _C._has_xpu = True
    from torch import version

    version.xpu = os.environ["TCH_XPU_EMULATE_COMPILER"]
