"""The build backend of tch_xpu: maturin's, with the `tch-xpu` command in the package.

maturin builds one extension or one program. This wheel has a program, and an extension
for each compiler that TCH_XPU_ICPX lists.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from unittest import mock

import maturin  # type: ignore[import-not-found, unused-ignore]

_BIN = Path("python/tch_xpu/bin")
_RUNTIME = Path("python/tch_xpu/_runtime")

get_requires_for_build_wheel = maturin.get_requires_for_build_wheel
prepare_metadata_for_build_wheel = maturin.prepare_metadata_for_build_wheel


def build_wheel(
    wheel_directory: str,
    config_settings: Mapping[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    arguments = maturin.get_maturin_pep517_args(config_settings)
    chosen = "--profile" in arguments
    profile = arguments[arguments.index("--profile") + 1] if chosen else "release"
    build = [
        "cargo",
        "build",
        "--locked",
        "--package=tch-xpu-cli",
        "--profile",
        profile,
    ]
    report = subprocess.check_output(
        [*build, "--message-format=json-render-diagnostics"]
    )
    messages = map(json.loads, report.splitlines())
    (program,) = filter(None, (message.get("executable") for message in messages))
    first, *others = ({**one, **_anonymous()} for one in _toolchains())
    added = [_RUNTIME / "LICENSES.txt"]
    _BIN.mkdir(exist_ok=True)
    try:
        shutil.copy(program, _BIN)
        _write_licenses("crates/cli", _BIN / "LICENSES.txt")
        _write_licenses("python", added[0])
        for number, variables in enumerate(others, 2):
            with mock.patch.dict(os.environ, variables):
                name, contents = _extension(config_settings)
            added.append(_RUNTIME / name.replace(".", f".build{number}.", 1))
            added[-1].write_bytes(contents)
        with mock.patch.dict(os.environ, first):
            built = maturin.build_wheel(
                wheel_directory, config_settings, metadata_directory
            )
    finally:
        shutil.rmtree(_BIN)
        for path in added:
            path.unlink(missing_ok=True)
    return str(built)


def _write_licenses(crate: str, file: Path) -> None:
    script = "crates/cli/src/wheel/licenses.py"
    subprocess.run([sys.executable, "-I", script, crate, file], check=True)


def _anonymous() -> dict[str, str]:
    """Users' wheels hold the extension, so it is to name no folder of this machine."""
    given = os.environ.get("CARGO_ENCODED_RUSTFLAGS", "").split("\x1f")
    flags = [*filter(None, given)] or os.environ.get("RUSTFLAGS", "").split()
    folders = Path.home(), *filter(None, [os.environ.get("CARGO_HOME")])
    flags += [f"--remap-path-prefix={folder}=." for folder in folders]
    return {
        "CARGO_ENCODED_RUSTFLAGS": "\x1f".join(flags),
        # An assertion holds its file's path.
        "CXXFLAGS": os.environ.get("CXXFLAGS", "") + " -DNDEBUG",
    }


def _toolchains() -> list[dict[str, str]]:
    """The variables for each extension. Of several, each takes its compiler's runtime."""
    listed = [*filter(None, os.environ.get("TCH_XPU_ICPX", "").split(os.pathsep))]
    if len(listed) < 2:
        return [{}]
    compilers = (Path(shutil.which(name) or name).resolve() for name in listed)
    return [
        {"TCH_XPU_ICPX": str(icpx), "TCH_XPU_SYCL": str(icpx.parent.parent)}
        for icpx in compilers
    ]


def _extension(config_settings: Mapping[str, Any] | None) -> tuple[str, bytes]:
    """Builds an extension, and returns its file's name and contents."""
    with tempfile.TemporaryDirectory() as folder:
        built = Path(folder, maturin.build_wheel(folder, config_settings))
        with zipfile.ZipFile(built) as wheel:
            (name,) = (
                name
                for name in wheel.namelist()
                if name.endswith((".so", ".pyd")) and ".build" not in name
            )
            return Path(name).name, wheel.read(name)


def build_editable(
    wheel_directory: str,
    config_settings: Mapping[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    sys.exit(
        "error: tch-xpu has no editable install\n"
        "  fix: leave out -e, or use `./x run python`, which imports the checkout's"
    )


def build_sdist(
    sdist_directory: str, config_settings: Mapping[str, Any] | None = None
) -> str:
    raise NotImplementedError(
        "tch-xpu has no source archive: build its wheel from a checkout or a git URL"
    )
