"""A PEP 517 build backend, so that `pip install DIR` does what `tch-xpu wheel` does.

    [build-system]
    requires = ["tch-xpu @ file:///home/me/tch-xpu"]
    build-backend = "tch_xpu.build"

`--config-settings target=bmg,spirv` replaces the project's targets.
"""

import email
import io
import json
import re
import tarfile
from collections.abc import Mapping
from pathlib import Path

from . import _command

_Settings = Mapping[str, str | list[str]] | None


def build_wheel(
    wheel_directory: str,
    config_settings: _Settings = None,
    metadata_directory: str | None = None,
) -> str:
    return _build(wheel_directory, config_settings, "wheel")


def build_editable(
    wheel_directory: str,
    config_settings: _Settings = None,
    metadata_directory: str | None = None,
) -> str:
    return _build(wheel_directory, config_settings, "editable")


def _build(folder: str, settings: _Settings, layout: str) -> str:
    # pip gives the same settings to every backend, so other keys are not ours to refuse.
    named = (settings or {}).get("target", [])
    targets = [f"--target={t}" for t in ([named] if isinstance(named, str) else named)]
    arguments = ["wheel", ".", f"--output={folder}", f"--layout={layout}", *targets]
    return Path(_command.output(arguments).splitlines()[-1]).name


def build_sdist(sdist_directory: str, config_settings: _Settings = None) -> str:
    metadata = _command.output(["wheel", ".", "--metadata"])
    fields = email.message_from_string(metadata)
    stem = f"{re.sub(r'[-_.]+', '_', fields['Name']).lower()}-{fields['Version']}"
    listing = ["wheel", ".", f"--output={sdist_directory}", "--archive-files"]
    paths = map(Path, json.loads(_command.output(listing)))
    info = tarfile.TarInfo(f"{stem}/PKG-INFO")
    info.size = len(metadata.encode())
    contents = io.BytesIO()
    with tarfile.open(fileobj=contents, mode="w:gz", dereference=True) as archive:
        archive.addfile(info, io.BytesIO(metadata.encode()))
        for path in paths:
            archive.add(path, f"{stem}/{path.as_posix()}", filter=_anonymous)
    Path(sdist_directory, f"{stem}.tar.gz").write_bytes(contents.getvalue())
    return f"{stem}.tar.gz"


def _anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member
