"""`load_inline`, and the debugger."""

import functools
import pickle
import sys
from pathlib import Path

import pytest
import tch_xpu
import torch
from support import run

SOURCE = (Path(__file__).parent / "kernels/edited.cpp").read_text()

ESIMD = """#include <sycl/sycl.hpp>
#include <sycl/ext/intel/esimd.hpp>
using namespace sycl::ext::intel::esimd;
extern "C" void twice(float* y, int n, sycl::queue& queue) {
  queue.parallel_for(sycl::nd_range<1>(n / 4, 1), [=](sycl::nd_item<1> item) SYCL_ESIMD_KERNEL {
    const int first = item.get_global_id(0) * 4;
    simd<float, 4> lanes = block_load<float, 4>(y + first) * 2;
    barrier();
    block_store(y + first, lanes);
  });
}
"""
TWICE = "twice(y: InOut<f32, [n]>, n: i32, queue) where n % 4 == 0"


def test_an_edited_source_gives_a_new_module_and_the_old_one_goes_on():
    first = tch_xpu.load_inline(SOURCE)
    assert {"spirv", "cpu"} <= set(first.library.targets)
    assert tch_xpu.load_inline(SOURCE) is first
    saved = "\ufeff" + SOURCE.replace("+ 1", "+ 2 /* é */").replace("\n", "\r\n")
    second, x = tch_xpu.load_inline(saved, targets="cpu"), torch.arange(3.0)
    for module, added in (first, 1), (second, 2):
        assert module.shift(x).equal(x + added)
        assert torch.compile(module.shift, fullgraph=True)(x).equal(x + added)
    assert torch.ops.inline.shift(x).equal(x + 2)


def test_a_failed_build_is_an_exception_with_the_users_line():
    with pytest.raises(tch_xpu.BuildError) as raised:
        tch_xpu.load_inline(SOURCE.replace("+ 1", "+ missing"), targets="cpu")
    for part in "kernels.cpp:8:", "undeclared identifier", "y[i] = value + missing;":
        assert part in str(raised.value)
    for arguments, part in [
        ({"signatures": "f(x: int)"}, "bad signature"),
        ({"signatures": "f(queue)"}, "function `f`, found shift"),
        ({"name": "a b"}, "cannot name the operators"),
    ]:
        with pytest.raises(tch_xpu.BuildError, match=part):
            tch_xpu.load_inline(SOURCE, **arguments)
    with pytest.raises(tch_xpu.BuildError, match="absent.cpp"):
        tch_xpu.load(["absent.cpp"])


def test_checked_mode_finds_the_line():
    wrong = SOURCE.replace("x[i]", "x[i + 1]")
    module = tch_xpu.load_inline(wrong, targets="cpu", check=True)
    with pytest.raises(tch_xpu.Fault, match=r"kernels.cpp:7"):
        module.shift(torch.ones(4))


def test_check_takes_a_list_of_options():
    wrong, x = SOURCE.replace("x[i]", "x[i + 1]"), torch.ones(4)
    load = functools.partial(tch_xpu.load_inline, wrong, targets="cpu")
    assert load(check="read-outside@x").shift(x).tolist() == [2, 2, 2, 1]
    with pytest.raises(tch_xpu.Fault, match=r"\| .*x\[i \+ 1\]") as raised:
        load(check="read-outside@y, seed=3").shift(x)
    fault = pickle.loads(pickle.dumps(raised.value))
    assert (fault.count, fault.lines[0], fault.seed) == (1, ("kernels.cpp", 7), 3)
    with pytest.raises(tch_xpu.Error, match="found `reed-outside`"):
        load(check="reed-outside")


def test_the_plugin_runs_a_suite_in_checked_mode(tmp_path):
    (tmp_path / "test_it.py").write_text(f"""
import pytest, tch_xpu, torch
@pytest.mark.parametrize("n", [4, 5])
def test_wrong(n):
    tch_xpu.load_inline({SOURCE.replace("x[i]", "x[i + 1]")!r}, targets="cpu").shift(torch.ones(n))
def test_large():
    tch_xpu.load_inline({SOURCE!r}, targets="cpu").shift(torch.ones(4096))
""")
    (tmp_path / "pytest.ini").write_text("[pytest]\ntch_xpu_options = file=allowed.txt")
    (tmp_path / "allowed.txt").write_text("\ufeff# None yet.\r\nsample=1\r\n")
    suite = [sys.executable, "-m", "pytest", "-p", "tch_xpu.pytest_plugin"]
    printed = run(*suite, "--tch-xpu-check", cwd=tmp_path, status=1).stdout
    assert "read-outside at kernels.cpp:7, in 2 test(s)" in printed
    assert "2 failed, 1 skipped" in printed
    options = "--tch-xpu-check", "--tch-xpu-options=@kernels.cpp:7,sample=0"
    assert "3 passed" in run(*suite, *options, cwd=tmp_path).stdout


def test_gdb_stops_on_a_kernels_line_and_shows_its_lanes(tmp_path):
    (tmp_path / "main.py").write_text(f"""
import tch_xpu, torch
y = torch.arange(8.0)
tch_xpu.load_inline({ESIMD!r}, {TWICE!r}, targets="cpu", debug=True).twice(y)
print(y.tolist())
""")
    commands = ["set breakpoint pending on", "break kernels.cpp:9 if first == 4", "run"]
    commands += ["print first", "print lanes.M_data", "info locals", "continue"]
    gdb = ["gdb", "-nx", "-batch", *(f"--eval-command={it}" for it in commands)]
    out = run(*gdb, "--args", sys.executable, "main.py", cwd=tmp_path).stdout
    assert "block_store(y + first, lanes);" in out
    assert "$1 = 4\n$2 = {8, 10, 12, 14}\n" in out and "<optimized out>" not in out
    assert str([2.0 * i for i in range(8)]) in out
