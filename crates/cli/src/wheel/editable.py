"""Stands for an editable package: builds its kernels if they have changed, and becomes it."""

import importlib.util
import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path


def _become(name: str, here: Path) -> None:
    settings = json.loads((here / "_editable.json").read_bytes())
    command = [here / settings["program"], "wheel", "--layout=module"]
    command += [f"--target={target}" for target in settings["targets"]]
    path = os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")])
    done = subprocess.run(
        [*command, "--", settings["project"]],
        env={**os.environ, "PATH": path},
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if done.returncode != 0:
        raise ImportError(f"cannot build {name}:\n{done.stderr.strip()}", name=name)
    sys.stderr.write(done.stderr)
    folders = [*json.loads(done.stdout), str(here)]
    own = Path(folders[0], "__init__.py")
    file = own if own.exists() else Path(folders[-2], "_kernels.py")
    spec = importlib.util.spec_from_file_location(
        name, file, submodule_search_locations=folders
    )
    assert spec and spec.loader
    sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])


_become(__name__, Path(__file__).parent)
