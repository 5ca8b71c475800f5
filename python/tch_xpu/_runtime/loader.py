"""Imports the extension that was built for the SYCL runtime of the process.

One for another major version of libsycl would crash it.
"""

import atexit
import ctypes
import functools
import importlib.util
import mmap
import os
import re
import site
import sys
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from .errors import LoadError

_HERE = Path(__file__).parent
_WINDOWS = sys.platform == "win32"
_RUNTIME = re.compile(r"libsycl\.so\.(\d+)|sycl(\d+)\.dll")
_STAMP = re.compile(rb"tch-xpu-extension version=\S+ libsycl=(\d+) oneapi=([\d.]*);")


class _Build(NamedTuple):
    """An extension, and the runtime that it was built for."""

    major: int
    release: str
    path: Path

    def __str__(self) -> str:
        oneapi = f" (oneAPI {self.release} or later)" if self.release else ""
        return f"libsycl {self.major}{oneapi}"


@functools.cache
def extension(bundled: Path | None = None) -> ModuleType:
    """The extension module. `bundled` is the kernel library of the same wheel."""
    # First, so that its SYCL runtime is the one in the process.
    from . import host

    builds = _builds()
    build = _provide_runtime(builds)
    try:
        if _WINDOWS and bundled:
            _add_dll_directory(str(bundled.parent))
            # With several builds, the file itself may be the one for another runtime.
            if len(builds) == 1:
                ctypes.CDLL(str(bundled))
        native = import_as(f"{__package__}._native", build.path)
    except (ImportError, OSError) as error:
        found = f"{', '.join(_loaded_runtimes().values())}, with which: {error}"
        raise _refusal([build], found) from error
    host.calls_directly = native.attach(host)
    atexit.register(native.wait_for_launches)
    return native


def members_of_crate(name: str, file: str, built_for: str | None) -> dict[str, object]:
    """Imports a wheel's own extension, which links the PyTorch `built_for`, if any."""
    import torch

    # libtorch's C++ interface changes with each release, and a mismatch may crash.
    found = str(torch.__version__)
    if built_for and built_for.split(".")[:2] != found.split(".")[:2]:
        raise LoadError(
            f"{name}: wanted PyTorch {built_for.rpartition('.')[0]}, found {found}\n"
            "  fix: build the wheel again with this PyTorch"
        )
    extension()
    try:
        module = import_as(f"{__package__}.crate.{name.split('.')[-1]}", _HERE / file)
    except ImportError as error:
        raise LoadError(f"{name} does not load: {error}") from error
    return {key: it for key, it in vars(module).items() if not key.startswith("__")}


def loaded_file(name: str) -> str | None:
    """What to give `ctypes` for the library of this file name, if it is loaded."""
    if _WINDOWS:
        return name if _is_dll_loaded(name) else None
    return next((path for path in _mapped() if os.path.basename(path) == name), None)


def _builds() -> list[_Build]:
    """The extensions in this folder, read without loading them. The newest is first."""
    builds = []
    for path in _HERE.glob("_native.*"):
        if path.suffix in (".so", ".pyd") and path.stat().st_size:
            with (
                path.open("rb") as file,
                mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents,
            ):
                if stamp := _STAMP.search(contents):
                    builds.append(_Build(int(stamp[1]), stamp[2].decode(), path))
    if not builds:
        raise LoadError(
            f"the extension in {_HERE} is missing or damaged; install it again"
        )
    return sorted(builds, reverse=True)


def import_as(name: str, path: Path) -> ModuleType:
    """Imports the file under `name`, whatever its own, unless that is taken."""
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        sys.modules[name] = module
    return sys.modules[name]


def _provide_runtime(builds: list[_Build]) -> _Build:
    """The build whose runtime is now the only one in the process."""
    if loaded := _loaded_runtimes():
        for build in builds:
            if loaded.keys() == {build.major}:
                return build
        found = (f"libsycl {n} in this process ({path})" for n, path in loaded.items())
        raise _refusal(builds, " and ".join(found))
    # A torch without XPU loads no runtime. pip and conda put one into the environment.
    prefixes = dict.fromkeys([sys.prefix, sys.base_prefix, site.getuserbase()])
    folders = [
        Path(prefix, "Library/bin" if _WINDOWS else "lib") for prefix in prefixes
    ]
    installed = [file for folder in folders for file in sorted(folder.glob("*sycl*"))]
    installed = [file for file in installed if _RUNTIME.fullmatch(file.name)]
    problem = f"only {installed[0]}" if installed else "none"
    by_name = {
        f"sycl{build.major}.dll" if _WINDOWS else f"libsycl.so.{build.major}": build
        for build in builds
    }
    files = [str(file) for file in installed if file.name in by_name]
    for candidate in [*by_name, *files]:
        try:
            ctypes.CDLL(candidate)
        except OSError as error:
            if candidate in files:
                problem = f"one that does not load: {error}"
        else:
            return by_name[os.path.basename(candidate)]
    raise _refusal(builds, problem)


def _refusal(builds: list[_Build], found: str) -> LoadError:
    package = str(__package__).partition(".")[0]
    wanted, release = " or ".join(map(str, builds)), builds[0].release
    requirement = f"intel-sycl-rt=={release}.*" if release else "intel-sycl-rt"
    return LoadError(
        f"{package}: wanted the SYCL runtime {wanted}, found {found}\n"
        f"  fix: use a PyTorch XPU build with that runtime, or build {package} again "
        f"with the oneAPI release that your PyTorch uses. Beside a PyTorch without "
        f"XPU, install {requirement}"
    )


def _loaded_runtimes() -> dict[int, str]:
    """The SYCL runtimes in the process, by major version."""
    if _WINDOWS:
        paths = [n for major in range(7, 32) if _is_dll_loaded(n := f"sycl{major}.dll")]
    else:
        paths = _mapped()
    matches = ((_RUNTIME.match(os.path.basename(path)), path) for path in paths)
    return {int(match[1] or match[2]): path for match, path in matches if match}


def _mapped() -> list[str]:
    lines = Path("/proc/self/maps").read_bytes().splitlines()
    fields = (line.split(maxsplit=5) for line in lines)
    return list(dict.fromkeys(os.fsdecode(line[5]) for line in fields if len(line) > 5))


if sys.platform == "win32":
    _add_dll_directory = os.add_dll_directory

    def _is_dll_loaded(name: str) -> bool:
        get = ctypes.WinDLL("kernel32").GetModuleHandleW
        get.restype = ctypes.c_void_p
        return bool(get(name))

else:

    def _add_dll_directory(folder: str) -> None:
        raise OSError("only Windows has DLL directories")

    def _is_dll_loaded(name: str) -> bool:
        return False
