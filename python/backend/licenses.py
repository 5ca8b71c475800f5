"""Gathers the licences of all that is linked into one of our crates: PACKAGE FILE."""

import json
import subprocess
import sys
from pathlib import Path

_ROOT = Path(__file__).parents[2]
_NAMES = "LICENSE", "LICENCE", "COPYING", "COPYRIGHT", "NOTICE", "UNLICENSE"
_INTRODUCTION = """\
tch-xpu is made with the Rust standard library (MIT OR Apache-2.0) and the crates below.
What it compiles also has code of its own, of the SYCL headers (Apache-2.0 WITH
LLVM-exception), and of the runtime libraries of Intel's compiler, under that one's terms.
"""


def _cargo(*arguments: str) -> str:
    command = ["cargo", *arguments, "--locked"]
    return subprocess.check_output(command, cwd=_ROOT, encoding="utf-8")


def write(package: str, file: Path) -> None:
    edges = "--edges=normal,no-proc-macro"
    tree = _cargo("tree", f"--package={package}", edges, "--prefix=none")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    host = subprocess.check_output(["rustc", "--print=host-tuple"], text=True).strip()
    report = _cargo("metadata", "--format-version=1", f"--filter-platform={host}")
    users: dict[str, list[str]] = {}
    for crate in json.loads(report)["packages"]:
        if (crate["name"], f"v{crate['version']}") not in linked:
            continue
        folder = Path(crate["manifest_path"]).parent if crate["source"] else _ROOT
        files = (one for one in sorted(folder.iterdir()) if one.is_file())
        files = (one for one in files if one.name.upper().startswith(_NAMES))
        texts = [one.read_text(encoding="utf-8").strip() for one in files]
        for text in texts or [f"By {', '.join(crate['authors']) or 'its authors'}."]:
            name = f"{crate['name']} {crate['version']} ({crate['license']})"
            users.setdefault(text, []).append(name)
    rule = "=" * 80
    parts = ("\n".join([rule, *names, rule, text, ""]) for text, names in users.items())
    file.write_text("\n".join([_INTRODUCTION, *parts]), encoding="utf-8", newline="\n")


if __name__ == "__main__":
    write(sys.argv[1], Path(sys.argv[2]))
