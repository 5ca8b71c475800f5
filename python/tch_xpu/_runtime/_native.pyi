from collections.abc import Callable, Sequence
from os import PathLike
from types import ModuleType
from typing import Any, final

STAMP: str

def attach(module: ModuleType) -> bool: ...
def wait_for_launches() -> None: ...

@final
class Library:
    def __new__(cls, path: str | PathLike[str], check: str | None) -> Library: ...
    @property
    def targets(self) -> list[str]: ...
    @property
    def signatures(self) -> list[str]: ...

@final
class Kernel:
    """A dispatcher with its signature."""

    def __new__(
        cls, library: Library, signature: str, device: int | None, recipe: object
    ) -> Kernel: ...
    def __call__(self, *args: object, **kwargs: object) -> None:
        """Checks the arguments and launches: tensors, `None` and numbers."""

    @property
    def name(self) -> str:
        """The name of its C function."""

    @property
    def signature(self) -> str:
        """Its signature, in canonical form."""

@final
class Shortcut:
    def __new__(
        cls,
        kernel: Kernel,
        outputs: Callable[..., object],
        sources: Sequence[int | None],
        observers: Sequence[Callable[[], object]],
        dtype: type,
    ) -> Shortcut: ...
    def __call__(self, *args: object) -> Any: ...
