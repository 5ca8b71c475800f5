"""Kernel libraries."""

from __future__ import annotations

import functools
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from . import loader
from .errors import SignatureError

if TYPE_CHECKING:
    import torch

    from . import _native

_PACKAGE = Path(__file__).absolute().parents[1]


class Library:
    """A file from `tch-xpu build`, or any shared library of SYCL dispatchers.

    The file is read and vetted now, and loaded for a device at the first launch there.
    That runs its code. With `check`, or `TCH_XPU_CHECK=1`, it runs in checked mode.
    A text for `check` lists options, as `TCH_XPU_CHECK_OPTIONS` does.
    """

    def __init__(
        self, path: str | os.PathLike[str], *, check: bool | str = False
    ) -> None:
        self.path = Path(path).absolute()
        self._check = check
        options = check if isinstance(check, str) else "" if check else None
        self._file: _native.Library = loader.extension().Library(self.path, options)

    @property
    def targets(self) -> list[str]:
        """Everything that it was compiled for, such as `bmg`, `spirv` and `cpu`."""
        return self._file.targets

    @property
    def signatures(self) -> list[str]:
        """The signatures of its described kernels."""
        return self._file.signatures

    def kernel(
        self, signature: str, *, device: torch.device | str | None = None
    ) -> _native.Kernel:
        """The kernel with this signature; for a described one, the name is enough.

        You vouch that a plain dispatcher's signature is true: nothing can check it. A
        kernel runs where its first tensor is, unless `device` ties it to one device.
        """
        from . import host

        if (name := signature.strip()).isidentifier():
            described = [re.split("[(<]", text)[0] for text in self.signatures]
            if name not in described:
                raise SignatureError(
                    "wanted a signature, or the name of a described kernel "
                    f"({', '.join(described) or 'there is none'}), found `{name}`"
                )
        index = None if device is None else host.open_device(device)
        recipe = functools.partial(Library.kernel, device=device), (self, signature)
        native = loader.extension()
        kernel: _native.Kernel = native.Kernel(self._file, signature, index, recipe)
        return kernel

    def __reduce__(self) -> tuple[object, ...]:
        """A pickle names the file. A wheel's is found wherever that is installed."""
        is_bundled = self.path.parent == _PACKAGE
        return _reopen, (self.path.name if is_bundled else str(self.path), self._check)

    def __copy__(self) -> Library:
        return self

    def __deepcopy__(self, memo: object) -> Library:
        return self

    def __repr__(self) -> str:
        return f"<kernel library {self.path} for {', '.join(self.targets)}>"


def _reopen(path: str, check: bool | str) -> Library:
    return Library(_PACKAGE / path, check=check)
