"""Gathers the licences of all that is linked into a crate: FOLDER FILE."""

import json
import subprocess
import sys
from pathlib import Path

_NAMES = "LICENSE", "LICENCE", "COPYING", "COPYRIGHT", "NOTICE", "UNLICENSE"
_INTRODUCTION = """\
This is made with the Rust standard library (MIT OR Apache-2.0) and the crates below.
What tch-xpu compiles also has code of its own, of the SYCL headers (Apache-2.0 WITH
LLVM-exception), and of the runtime libraries of Intel's compiler, under that one's terms.
"""


def _cargo(folder: Path, *arguments: str) -> str:
    command = ["cargo", *arguments, "--locked"]
    return subprocess.check_output(command, cwd=folder, encoding="utf-8")


def _texts(folder: Path, workspace: Path) -> list[str]:
    """A member of the workspace that has none of its own has the workspace's."""
    files = (one for one in sorted(folder.iterdir()) if one.is_file())
    files = (one for one in files if one.name.upper().startswith(_NAMES))
    texts = [one.read_text("utf-8", errors="replace").strip() for one in files]
    if not texts and workspace in folder.parents:
        return _texts(folder.parent, workspace)
    return texts


def _write(folder: Path, file: Path) -> None:
    tree = _cargo(folder, "tree", "--edges=normal,no-proc-macro", "--prefix=none")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    host = subprocess.check_output(["rustc", "--print=host-tuple"], text=True).strip()
    query = "metadata", "--format-version=1", f"--filter-platform={host}"
    report = json.loads(_cargo(folder, *query))
    users: dict[str, list[str]] = {}
    for crate in report["packages"]:
        if (crate["name"], f"v{crate['version']}") not in linked:
            continue
        own = Path(crate["manifest_path"]).parent
        texts = _texts(own, own if crate["source"] else Path(report["workspace_root"]))
        for text in texts or [f"By {', '.join(crate['authors']) or 'its authors'}."]:
            name = f"{crate['name']} {crate['version']} ({crate['license']})"
            users.setdefault(text, []).append(name)
    rule = "=" * 80
    parts = ("\n".join([rule, *names, rule, text, ""]) for text, names in users.items())
    file.write_text("\n".join([_INTRODUCTION, *parts]), encoding="utf-8", newline="\n")


if __name__ == "__main__":
    _write(Path(sys.argv[1]), Path(sys.argv[2]))
