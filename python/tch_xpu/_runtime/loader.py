"""Imports the extension, once it is sure that the process has the right SYCL runtime.

With another major version of libsycl in the process, loading would crash it.
"""

import ctypes
import functools
import importlib
import mmap
import os
import re
import site
import sys
from pathlib import Path
from types import ModuleType

from .errors import LoadError

_HERE = Path(__file__).parent
_WINDOWS = sys.platform == "win32"
_RUNTIME = re.compile(r"libsycl\.so\.(\d+)|sycl(\d+)\.dll")
_STAMP = re.compile(rb"tch-xpu-extension version=\S+ libsycl=(\d+) oneapi=([\d.]*);")


@functools.cache
def extension(bundled: Path | None = None) -> ModuleType:
    """The extension module. `bundled` is the kernel library of the same wheel."""
    # First, so that its SYCL runtime is the one in the process.
    from . import host

    major, release = _built_for()
    _provide_runtime(major, release)
    try:
        if _WINDOWS and bundled:
            _add_dll_directory(str(bundled.parent))
            ctypes.CDLL(str(bundled))
        native = importlib.import_module("._native", __package__)
    except (ImportError, OSError) as error:
        found = f"{', '.join(_loaded_runtimes().values())}, with which: {error}"
        raise _refusal(major, release, found) from error
    host.calls_directly = native.attach(host)
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=native.note_fork)
    return native


def loaded_file(name: str) -> str | None:
    """What to give `ctypes` for the library of this file name, if it is loaded."""
    if _WINDOWS:
        return name if _is_dll_loaded(name) else None
    return next((path for path in _mapped() if os.path.basename(path) == name), None)


def _built_for() -> tuple[int, str]:
    """The extension's libsycl major and oneAPI release, read without loading it."""
    for path in sorted(_HERE.glob("_native.*")):
        if path.suffix in (".so", ".pyd") and path.stat().st_size:
            with (
                path.open("rb") as file,
                mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents,
            ):
                if stamp := _STAMP.search(contents):
                    return int(stamp[1]), stamp[2].decode()
    raise LoadError(f"the extension in {_HERE} is missing or damaged; install it again")


def _provide_runtime(major: int, release: str) -> None:
    loaded = _loaded_runtimes()
    for other, path in loaded.items():
        if other != major:
            raise _refusal(major, release, f"libsycl {other} in this process ({path})")
    if loaded:
        return
    # A torch without XPU loads no runtime. pip and conda put one into the environment.
    name = f"sycl{major}.dll" if _WINDOWS else f"libsycl.so.{major}"
    prefixes = dict.fromkeys([sys.prefix, sys.base_prefix, site.getuserbase()])
    folders = [
        Path(prefix, "Library/bin" if _WINDOWS else "lib") for prefix in prefixes
    ]
    installed = [file for folder in folders for file in sorted(folder.glob("*sycl*"))]
    installed = [file for file in installed if _RUNTIME.fullmatch(file.name)]
    found = f"only {installed[0]}" if installed else "none"
    for candidate in [name, *(str(file) for file in installed if file.name == name)]:
        try:
            ctypes.CDLL(candidate)
        except OSError as error:
            found = found if candidate == name else f"one that does not load: {error}"
        else:
            return
    raise _refusal(major, release, found)


def _refusal(major: int, release: str, found: str) -> LoadError:
    package = str(__package__).partition(".")[0]
    oneapi = f" (oneAPI {release} or later)" if release else ""
    requirement = f"intel-sycl-rt=={release}.*" if release else "intel-sycl-rt"
    return LoadError(
        f"{package}: wanted the SYCL runtime libsycl {major}{oneapi}, found {found}\n"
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
