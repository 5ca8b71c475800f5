"""What the tests share: running programs, and building projects and wheels."""

import hashlib
import os
import shutil
import subprocess
import sys
import textwrap
import zipfile
from pathlib import Path
from typing import NamedTuple

import pytest

ROOT = Path(__file__).parents[2]
KERNELS = ROOT / "tests/kernels"
AXPY = (
    "axpy(queue, x: In<f32, [..n]>, bias: Option<In<f32, [..n]>>, y: Out<f32, [..n]>,"
    " n: i32, factor: f32)"
)


def run(*command, status=0, env=None, cwd=None, alone=False):
    """Runs a program. `alone` keeps the checkout's package and tools from it."""
    hidden = ("PYTHONPATH", "TCH_XPU_PYTHON_PACKAGE") if alone else ()
    inherited = {key: os.environ[key] for key in os.environ if key not in hidden}
    variables = {**inherited, **(env or {})}
    done = subprocess.run(
        [str(part) for part in command],
        env={key: str(value) for key, value in variables.items() if value is not None},
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=900,
        check=False,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def python(script, *arguments, program=sys.executable, **options):
    return run(program, "-c", textwrap.dedent(script), *arguments, **options)


def needs(variable, what):
    """The value of a variable that `./x pytest` sets. A skip is a failure in CI."""
    if not os.environ.get(variable):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(
            f"NOT TESTED: there is no {what}"
        )
    return Path(os.environ[variable])


class Stack(NamedTuple):
    """A compiler, and the prefixes of the PyTorch and the SYCL runtime that go with it."""

    icpx: Path
    torch: Path
    sycl: Path

    @property
    def major(self):
        (library,) = self.sycl.glob("lib/libsycl.so.?")
        return int(library.suffix[1:])


def own_stack():
    sycl = os.environ.get("TCH_XPU_SYCL", sys.base_prefix)
    return Stack(*map(Path, [shutil.which("icpx"), sys.base_prefix, sycl]))


def both_stacks():
    """By the major version of libsycl."""
    other = str(needs("TCH_XPU_TEST_OTHER_STACK", "second stack")).split(":")
    return {stack.major: stack for stack in (own_stack(), Stack(*map(Path, other)))}


def build(output, *arguments):
    """A kernel library. Those of the Rust tests come from the cache."""
    run("tch-xpu", "build", *arguments, "-o", output)
    return output


def twin(value):
    """A library from icpx alone, whose kernel the SYCL runtime knows by name."""
    source, compiler = KERNELS / "twin.cpp", run("icpx", "--version").stdout
    digest = hashlib.sha256(source.read_bytes() + compiler.encode()).hexdigest()[:12]
    kept = Path(os.environ["TCH_XPU_CACHE"], f"twins-{digest}", f"libtwin{value}.so")
    if not kept.exists():
        kept.parent.mkdir(exist_ok=True)
        fresh = kept.with_suffix(f".{os.getpid()}")
        flags = ["-fsycl", "-O2", "-shared", "-fPIC", f"-DVALUE={value}"]
        run("icpx", *flags, source, "-o", fresh)
        fresh.replace(kept)
    return kept


def project(folder, name, source, settings):
    """A folder with one source, and `settings` at line 7 of its pyproject.toml."""
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, folder)
    (folder / "pyproject.toml").write_text(
        f'[project]\nname = "{name}"\nversion = "1.0"\n\n[tool.tch-xpu]\n'
        f'sources = ["{source.name}"]\n{textwrap.dedent(settings).strip()}\n'
    )
    return folder


def wheel(folder, *arguments, **options):
    """The files that `tch-xpu wheel` wrote."""
    done = run("tch-xpu", "wheel", folder, *arguments, **options)
    return [Path(line) for line in done.stdout.splitlines()]


def unpack(archive, folder):
    with zipfile.ZipFile(archive) as contents:
        contents.extractall(folder)
    return folder


def environment(folder, base=Path(sys.base_prefix)):
    """The python of a new virtual environment, which sees only `base`'s packages."""
    arguments = ["-m", "venv", "--system-site-packages", "--without-pip", folder]
    run(base / "bin/python", *arguments, env={"LD_LIBRARY_PATH": None}, alone=True)
    return folder / "bin/python"


def bare_environment(folder, stack):
    """The python of an environment with the stack's PyTorch and runtime, and options for
    `run` that leave it nothing else."""
    program = environment(folder, stack.torch)
    variables = {name: None for name in os.environ if name not in ("HOME", "TMPDIR")}
    variables["PATH"] = "/usr/bin:/bin"
    if stack.sycl != stack.torch:
        # Where pip would have put it.
        for library in stack.sycl.glob("lib/*.so*"):
            (folder / "lib" / library.name).symlink_to(library)
        variables["OCL_ICD_FILENAMES"] = stack.sycl / "lib/libintelocl.so"
    return program, {"env": variables, "cwd": "/"}


def pip(program, *arguments, **options):
    """Runs pip in the environment of `program`."""
    common = ["--python", program, "--disable-pip-version-check", "--no-cache-dir"]
    return run(sys.executable, "-m", "pip", *common, *arguments, alone=True, **options)


def edit(folder, old, new):
    file = folder / "pyproject.toml"
    assert old in file.read_text()
    file.write_bytes(file.read_text().replace(old, new).encode())
