"""Runs the `tch-xpu` command that this package carries."""

import os
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path

_PACKAGE = Path(__file__).parent
_PROGRAM = _PACKAGE / "bin" / ("tch-xpu.exe" if sys.platform == "win32" else "tch-xpu")


def _environment() -> dict[str, str]:
    """Points the command to this package, its Python, and the tools beside them."""
    path = [*os.get_exec_path(), sysconfig.get_path("scripts")]
    return {
        **os.environ,
        "TCH_XPU_PYTHON": os.environ.get("TCH_XPU_PYTHON") or sys.executable,
        "TCH_XPU_PYTHON_PACKAGE": str(_PACKAGE),
        "PATH": os.pathsep.join(path),
    }


def output(arguments: Sequence[str]) -> str:
    """What the command prints. Its messages go to our stderr."""
    run = subprocess.run(
        [_PROGRAM, *arguments], env=_environment(), stdout=subprocess.PIPE, check=False
    )
    if run.returncode != 0:
        raise RuntimeError(f"`tch-xpu {arguments[0]}` failed; its message is above")
    return run.stdout.decode()


def attempt(arguments: Sequence[str], text: str) -> subprocess.CompletedProcess[str]:
    """Runs the command with `text` as its input, and keeps all that it prints."""
    return subprocess.run(
        [_PROGRAM, *arguments],
        env=_environment(),
        input=text,
        capture_output=True,
        encoding="utf-8",
        errors="surrogateescape",
        check=False,
    )


def main() -> None:
    """Becomes the command."""
    command = [str(_PROGRAM), *sys.argv[1:]]
    if sys.platform == "win32":
        sys.exit(subprocess.call(command, env=_environment()))
    os.execve(_PROGRAM, command, _environment())
