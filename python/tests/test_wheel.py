"""Wheels as files: what is in them, installing them, and running them elsewhere."""

import json
import os
import re
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from support import (
    AXPY,
    KERNELS,
    ROOT,
    environment,
    needs,
    pip,
    project,
    python,
    run,
    unpack,
)

USE_BOTH = """
    import sys, torch, my_kernels, plain_kernels
    x, bias = torch.randn(2, 1000)
    assert torch.equal(my_kernels.scale(x, 3.0), x * 3)
    assert torch.equal(plain_kernels.axpy(x, bias, 0.5), x * 0.5 + bias)
    assert torch.equal(torch.ops.my_kernels.scale(x, 3.0), x * 3)
    compiled = torch.compile(my_kernels.scale, fullgraph=True, dynamic=True, backend="eager")
    assert torch.equal(compiled(x, 2.0), x * 2)
    for wrong in torch._neg_view(x), x[::2], x.double():
        try:
            my_kernels.scale(wrong, 1.0)
        except my_kernels.ArgumentError:
            continue
        sys.exit("not refused")
    assert "tch_xpu" not in sys.modules and my_kernels._tch_xpu.host.calls_directly
    print(torch.__version__.split(".")[1])
    print(open("/proc/self/maps").read())
"""


def is_snapshot_file(name):
    return name and (ROOT / name).is_file()


@pytest.mark.parametrize("newer", [False, True], ids=["torch-2.10", "torch-2.13"])
def test_two_wheels_run_in_a_fresh_environment(new_wheel, plain_wheel, tmp_path, newer):
    base = Path(sys.base_prefix)
    if newer:
        base = needs("TCH_XPU_TEST_NEWER_TORCH", "second torch")
    program = environment(tmp_path / "fresh", base)
    nothing_else = {name: None for name in os.environ if name not in ("HOME", "TMPDIR")}
    options = {"env": {**nothing_else, "PATH": "/usr/bin:/bin"}, "cwd": "/"}
    pip(program, "install", "--no-index", new_wheel, plain_wheel, **options)
    minor, maps = python(USE_BOTH, program=program, **options).stdout.split("\n", 1)
    assert minor == ("13" if newer else "10")
    assert f"{base}/lib/libsycl.so.8" in maps
    built = Path(os.environ["TCH_XPU_PYTHON_PACKAGE"]).parents[1]
    assert str(ROOT) not in maps and str(built) not in maps


def test_a_wheel_holds_the_gpu_and_cpu_code_and_no_runtime(new_wheel, tmp_path):
    name = r"my_kernels-0\.1\.0-cp310-abi3-manylinux_2_\d+_x86_64\.whl"
    assert re.fullmatch(name, new_wheel.name)
    package = unpack(new_wheel, tmp_path) / "my_kernels"
    binaries = sorted(path.name for path in tmp_path.rglob("*.so*"))
    assert binaries == ["_native.abi3.so", "libmy_kernels_kernels.so"]
    report = json.loads(
        run("tch-xpu", "inspect", package / binaries[1], "--json").stdout
    )
    targets = [image["targets"] for image in report["images"]]
    assert targets == [["bmg", "ptl-h", "spirv"], ["cpu"]]


def test_import_refuses_another_sycl_runtime(new_wheel, tmp_path):
    (tmp_path / "empty.c").write_text("")
    run("gcc", "-shared", tmp_path / "empty.c", "-o", tmp_path / "libsycl.so.9")
    script = "import ctypes; ctypes.CDLL('./libsycl.so.9'); import my_kernels"
    message = python(script, cwd=unpack(new_wheel, tmp_path), status=1).stderr
    assert "LoadError: my_kernels: wanted the SYCL runtime libsycl 8" in message
    assert "found libsycl 9" in message and "fix: use a PyTorch XPU build" in message


def test_the_checkers_accept_a_wheel(new_wheel, tmp_path):
    assert "PASSED" in run("twine", "check", "--strict", new_wheel).stdout
    report = json.loads(run("abi3audit", "--strict", "--report", new_wheel).stdout)
    (audited,) = (spec["wheel"] for spec in report["specs"].values())
    assert "_native.abi3.so" in [binary["name"] for binary in audited]
    # It does not look into the CPU image, which may need a later system than the rest.
    shown = " ".join(run("auditwheel", "show", new_wheel).stdout.split())
    least = re.search(r'constrains the platform tag to "manylinux_2_(\d+)_', shown)[1]
    assert int(least) <= int(re.search(r"manylinux_2_(\d+)_", new_wheel.name)[1])
    # This checks each file's hash against RECORD.
    run(sys.executable, "-m", "wheel", "unpack", new_wheel, "-d", tmp_path)


@pytest.fixture(scope="module")
def from_git(work):
    """The wheel of tch_xpu itself, which pip builds from a git URL."""
    clone = work.parent / "repository"
    listing = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in filter(
        is_snapshot_file, run("git", *listing, cwd=ROOT).stdout.split("\0")
    ):
        (clone / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, clone / name)
    # Under a hook, these would turn the commands below on the real repository.
    local = dict.fromkeys(run("git", "rev-parse", "--local-env-vars").stdout.split())
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    commit = ["commit", "--no-verify", "--no-gpg-sign", "--message=snapshot"]
    for step in ["init"], ["add", "--all"], commit:
        run(*git, *step, cwd=clone, env=local)
    # Unoptimised, and with the dependencies of earlier runs.
    target = Path(os.environ["TCH_XPU_CACHE"]) / "from-git"
    options = ["--no-build-isolation", "--config-settings=build-args=--profile dev"]
    variables = {
        **local,
        "CARGO_TARGET_DIR": target,
        "CARGO_PROFILE_DEV_DEBUG": "false",
    }
    url = f"git+{clone.as_uri()}"
    pip(sys.executable, "wheel", *options, "-w", work / "own", url, env=variables)
    shutil.rmtree(clone)
    (built,) = (work / "own").glob("tch_xpu-*-cp310-abi3-*.whl")
    return built


def test_tch_xpu_from_a_git_url_builds_and_launches(from_git, tmp_path):
    program = environment(tmp_path / "fresh")
    pip(program, "install", "--no-index", from_git)
    with zipfile.ZipFile(from_git) as contents:
        assert {"tch_xpu/py.typed", "tch_xpu/_runtime/_native.pyi"} < {
            *contents.namelist()
        }
    settings = f'targets = ["cpu"]\nsignatures = ["{AXPY}"]'
    folder = project(tmp_path / "plain", "plain", KERNELS / "plain.cpp", settings)
    built = run(
        program.with_name("tch-xpu"), "wheel", folder, alone=True
    ).stdout.strip()
    pip(program, "install", "--no-index", built)
    script = """
        import sys, torch, plain, tch_xpu
        assert tch_xpu.__file__.startswith(sys.prefix)
        x, y = torch.randn(2, 100)
        tch_xpu.Library(plain.library.path).kernel(sys.argv[1])(x, None, y, 2.0)
        assert torch.equal(y, x * 2) and torch.equal(plain.axpy(x, None, 2.0), y)
    """
    python(script, AXPY, program=program, alone=True, cwd="/")


def test_pip_installs_a_project_through_its_source_archive(from_git, tmp_path):
    settings = f"""
        signatures = ["{AXPY}"]
        python = "python"

        [build-system]
        requires = ["tch-xpu @ {from_git.as_uri()}"]
        build-backend = "tch_xpu.build"
    """
    folder = project(tmp_path / "plain", "Plain-Two", KERNELS / "plain.cpp", settings)
    (folder / "python").mkdir()
    (folder / "python/__init__.py").write_text(
        "from ._kernels import axpy\ndef double(x):\n    return axpy(x, None, 2)\n"
    )
    script = (
        "import sys, tch_xpu.build as backend; print(backend.build_sdist(sys.argv[1]))"
    )
    assert python(script, tmp_path, cwd=folder).stdout == "plain_two-1.0.tar.gz\n"
    program = environment(tmp_path / "fresh")
    install = ["install", "--no-index", "--config-settings=target=cpu"]
    pip(program, *install, folder)
    shutil.rmtree(folder)
    pip(program, *install, "--force-reinstall", tmp_path / "plain_two-1.0.tar.gz")
    script = """
        import torch, plain_two
        assert plain_two._kernels.library.targets == ["cpu"]
        assert plain_two.double(torch.arange(3.0)).tolist() == [0, 2, 4]
    """
    python(script, program=program, alone=True, cwd="/")


def test_two_ranks_build_in_a_cold_cache_and_all_reduce(tmp_path):
    (tmp_path / "rank.py").write_text(f"""
import subprocess, sys, torch, torch.distributed as group, tch_xpu
group.init_process_group("gloo")
group.barrier()
subprocess.run(["tch-xpu", "build", sys.argv[1], "-t", "cpu", "-o", "lib.so"], check=True)
x, y = torch.arange(64.0), torch.empty(64)
tch_xpu.Library("lib.so").kernel({AXPY!r})(x, None, y, group.get_rank() + 2)
group.all_reduce(y)
assert torch.equal(y, x * 5)
open(f"done-{{group.get_rank()}}", "w").close()
group.destroy_process_group()
""")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    loopback = [
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    ]
    variables = {"TCH_XPU_CACHE": tmp_path / "cold", "GLOO_SOCKET_IFNAME": "lo"}
    arguments = [*torchrun, *loopback, "rank.py", KERNELS / "plain.cpp"]
    assert "compiling" in run(*arguments, cwd=tmp_path, env=variables).stderr
    assert sorted(path.name for path in tmp_path.glob("done-*")) == ["done-0", "done-1"]
