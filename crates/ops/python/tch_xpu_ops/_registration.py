"""The general operators, as the XPU kernels of torch's own."""

import atexit
import importlib
from types import ModuleType
from typing import NamedTuple

# Only `register` imports it, since it suits one release of PyTorch and the rest suits many.
_aten: ModuleType | None = None


class Counts(NamedTuple):
    """What became of an operator's calls while it was registered."""

    handled: int
    """Our kernel gave the result."""
    declined: int
    """They went on to PyTorch's kernel."""
    failed: int
    """Our kernel raised an error."""


def register() -> None:
    """Makes our kernels those of torch's operators on XPU tensors, in the whole process.

    Autograd works as before, and a call that no kernel of ours takes goes to PyTorch's.
    A second call does nothing. As with `torch.library`, no other thread may be inside
    torch during the first.
    """
    global _aten
    if _aten is None:
        _aten = importlib.import_module("._aten", __package__)
        atexit.register(_aten.wait_for_launches)
    _aten.register()


def unregister() -> None:
    """Undoes `register`, which is safe at any time."""
    if _aten:
        _aten.unregister()


def registered() -> dict[str, Counts]:
    """The operators that are registered now, by names such as `aten::add.Tensor`."""
    found = _aten.registered() if _aten else {}
    return {name: Counts(*counts) for name, counts in found.items()}
