"""Wheels as files: what is in them, installing them, and running them elsewhere."""

import json
import os
import re
import sys
from pathlib import Path

from support import (
    AXPY,
    KERNELS,
    ROOT,
    bare_environment,
    own_stack,
    pip,
    python,
    run,
    unpack,
)

USE_ALL = """
    import sys, torch, my_kernels, plain_kernels, shapes
    x, bias = torch.randn(2, 1000)
    assert torch.equal(my_kernels.scale(x, 3.0), x * 3)
    assert torch.equal(plain_kernels.axpy(x, bias, 0.5), x * 0.5 + bias)
    assert torch.equal(torch.ops.my_kernels.scale(x, 3.0), x * 3)
    compiled = torch.compile(my_kernels.scale, fullgraph=True, dynamic=True, backend="eager")
    assert torch.equal(compiled(x, 2.0), x * 2)
    torch.ops.shapes.accumulate(total := torch.zeros(1000), x, 2.0, None)
    assert torch.equal(total, x * 2)
    for wrong in torch._neg_view(x), x[::2], x.double():
        try:
            my_kernels.scale(wrong, 1.0)
        except my_kernels.ArgumentError:
            continue
        sys.exit("not refused")
    assert "tch_xpu" not in sys.modules and my_kernels._tch_xpu.host.calls_directly
    print(open("/proc/self/maps").read())
"""


def test_three_wheels_run_in_a_fresh_environment(
    new_wheel, plain_wheel, shapes_wheel, tmp_path
):
    stack = own_stack()
    program, options = bare_environment(tmp_path / "fresh", stack)
    pip(
        program,
        "install",
        "--no-index",
        new_wheel,
        plain_wheel,
        shapes_wheel,
        **options,
    )
    maps = python(USE_ALL, program=program, **options).stdout
    assert f"{stack.sycl}/lib/libsycl.so.{stack.major}" in maps
    built = Path(os.environ["TCH_XPU_PYTHON_PACKAGE"]).parents[1]
    assert str(ROOT) not in maps and str(built) not in maps


def test_a_wheel_holds_the_gpu_and_cpu_code_and_no_runtime(new_wheel, tmp_path):
    name = r"my_kernels-0\.1\.0-cp310-abi3-manylinux_2_28_x86_64\.whl"
    assert re.fullmatch(name, new_wheel.name)
    package = unpack(new_wheel, tmp_path) / "my_kernels"
    binaries = sorted(path.name for path in tmp_path.rglob("*.so*"))
    assert re.fullmatch(
        r"_native\S*\.abi3\.so libmy_kernels_kernels.so", " ".join(binaries)
    )
    report = json.loads(
        run("tch-xpu", "inspect", package / binaries[1], "--json").stdout
    )
    targets = [image["targets"] for image in report["images"]]
    assert targets == [["bmg", "ptl-h", "spirv"], ["cpu"]]


def test_import_refuses_another_sycl_runtime(new_wheel, tmp_path):
    (tmp_path / "empty.c").write_text("")
    run("gcc", "-shared", tmp_path / "empty.c", "-o", tmp_path / "libsycl.so.7")
    script = "import ctypes; ctypes.CDLL('./libsycl.so.7'); import my_kernels"
    message = python(script, cwd=unpack(new_wheel, tmp_path), status=1).stderr
    assert f"my_kernels: wanted the SYCL runtime libsycl {own_stack().major}" in message
    assert "found libsycl 7" in message and "fix: use a PyTorch XPU build" in message


def test_the_checkers_accept_a_wheel(new_wheel, tmp_path):
    assert "PASSED" in run("twine", "check", "--strict", new_wheel).stdout
    report = json.loads(run("abi3audit", "--strict", "--report", new_wheel).stdout)
    (audited,) = (spec["wheel"] for spec in report["specs"].values())
    assert any(binary["name"].startswith("_native.") for binary in audited)
    # It does not look into the CPU image, which may need a later system than the rest.
    shown = " ".join(run("auditwheel", "show", new_wheel).stdout.split())
    least = re.search(r'constrains the platform tag to "manylinux_2_(\d+)_', shown)[1]
    assert int(least) <= int(re.search(r"manylinux_2_(\d+)_", new_wheel.name)[1])
    # This checks each file's hash against RECORD.
    run(sys.executable, "-m", "wheel", "unpack", new_wheel, "-d", tmp_path)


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
group.barrier()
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
