"""The build backend of tch_xpu: maturin's, with the `tch-xpu` command in the package.

maturin builds either an extension or a program, and this wheel has both.
"""

import json
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import maturin  # type: ignore[import-not-found, unused-ignore]

_BIN = Path("python/tch_xpu/bin")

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
    _BIN.mkdir(exist_ok=True)
    try:
        shutil.copy(program, _BIN)
        built = maturin.build_wheel(
            wheel_directory, config_settings, metadata_directory
        )
    finally:
        shutil.rmtree(_BIN)
    return str(built)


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
