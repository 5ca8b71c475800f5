"""Builds kernels at run time, into a module like that of a wheel."""

import os
import re
import warnings
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

from . import _command
from ._runtime import loader
from ._runtime.errors import BuildError

_Path = str | os.PathLike[str]


def load(
    sources: _Path | Iterable[_Path],
    signatures: str | Iterable[str] = (),
    *,
    name: str | None = None,
    check: bool | str = False,
    debug: bool = False,
    targets: str | Iterable[str] = (),
    includes: _Path | Iterable[_Path] = (),
    defines: str | Iterable[str] = (),
    flags: str | Iterable[str] = (),
    grf: int | str | None = None,
    fast_math: bool = False,
) -> ModuleType:
    """Builds C++ files, or finds them built, and gives a function for each kernel.

    `signatures` are those of plain dispatchers. `name` is the namespace in `torch.ops`,
    by default the first file's. `check` runs them in checked mode, and may list its
    options. `debug` lets gdb stop in them. The rest is as for `tch-xpu build`.
    """
    paths = _texts(sources)
    stem = (
        re.sub(r"\W|^(?=\d)", "_", Path(paths[0]).stem, flags=re.ASCII) if paths else ""
    )
    options = {
        "module": stem if name is None else name,
        "source": paths,
        "signature": signatures,
        "target": targets,
        "include": includes,
        "define": defines,
        "grf": () if grf is None else str(grf),
        "check-options": check if isinstance(check, str) else (),
    }
    switches = {"check": check or check == "", "debug": debug, "fast-math": fast_math}
    arguments = [f"--{key}={text}" for key in options for text in _texts(options[key])]
    arguments += [f"--{key}" for key in switches if switches[key]]
    return _import(_run(["module", *arguments, "--", *_texts(flags)]))


def load_inline(
    source: str,
    signatures: str | Iterable[str] = (),
    *,
    name: str = "inline",
    **options: Any,
) -> ModuleType:
    """Like `load`, for C++ in a string. Messages and gdb call it `kernels.cpp`."""
    return load(
        _run(["module", "--keep-input"], source), signatures, name=name, **options
    )


def _texts(given: _Path | Iterable[_Path]) -> list[str]:
    several = [given] if isinstance(given, (str, os.PathLike)) else given
    return [os.fspath(each) for each in several]


def _run(arguments: list[str], text: str = "") -> Path:
    done = _command.attempt(arguments, text)
    if done.returncode != 0:
        raise BuildError(done.stderr.strip().removeprefix("error: "))
    if done.stderr:
        warnings.warn(done.stderr.strip(), stacklevel=3)
    return Path(done.stdout.removesuffix("\n"))


def _import(file: Path) -> ModuleType:
    """The file's folder is named after its contents."""
    return loader.import_as(f"_tch_xpu_{file.parents[1].name}", file)
