"""`tch-xpu emulate` from an installed package, on projects that know nothing of it."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from support import build, environment, pip, run

CASES = Path(__file__).parent / "emulate"
BUILD = "cmake -S . -B build -DCMAKE_CXX_COMPILER=icpx >&2 && cmake --build build >&2"


@pytest.fixture(scope="module")
def installed(from_git, work):
    program = environment(work.parent / "emulating")
    pip(program, "install", "--no-index", from_git)
    return program


@pytest.fixture
def emulate(installed, tmp_path):
    """Runs a shell's line, and gives what it printed and the report."""

    def call(line, *options, **settings):
        command = [installed.with_name("tch-xpu"), "emulate", *options]
        report = tmp_path / "report.json"
        variables = {"PYTHON": installed, **settings.pop("env", {})}
        arguments = ["--json", report, "--", "sh", "-c", line]
        done = run(*command, *arguments, alone=True, env=variables, **settings)
        return done, json.loads(report.read_text())

    return call


def line_of(file, mark):
    (number,) = (
        n for n, it in enumerate(file.read_text().split("\n"), 1) if mark in it
    )
    return number


@pytest.fixture(scope="module")
def program(work):
    return shutil.copytree(CASES / "program", work / "a CMake program")


def test_a_cmake_program_runs_on_the_gpus_that_are_named(emulate, program):
    done, report = emulate(f"{BUILD} && build/program", "--as=bmg,DG2", cwd=program)
    assert done.stdout.splitlines() == [
        "Intel Arc B580 (emulated on the CPU by tch-xpu)",
        "160 engines, 1024 work-items, 131072 bytes, sub-groups from 16, fp64 1, bmg 1",
        "Intel Arc A770 (emulated on the CPU by tch-xpu)",
        "512 engines, 1024 work-items, 65536 bytes, sub-groups from 8, fp64 0, bmg 0",
        f"2 116 {2 * sum(range(64))} 64 20 1",
    ]
    assert (
        report["launches"] >= 3 and report["faults"] == [] and "no GPU" in done.stderr
    )
    assert "-fsycl-targets=intel_gpu_bmg_g21" in report["not_built"]
    assert emulate("build/program status", cwd=program, status=7)[1]["status"] == 7
    assert "past INT_MAX" in emulate("build/program large", cwd=program)[0].stdout
    narrow, _ = emulate("build/program narrow", cwd=program, status=1)
    assert "the GPU has no sub-groups of 8" in narrow.stdout
    emulate("build/program narrow", "--as=dg2", cwd=program)

    unchecked, _ = emulate("build/program", "--check", cwd=program, status=1)
    assert "built without --check" in unchecked.stderr


def test_checking_builds_it_again_and_finds_each_fault(emulate, program):
    options = "--check", "--as=bmg,bmg"
    _, report = emulate(f"{BUILD} && build/program", *options, cwd=program)
    assert report["checked"] and report["launches"] >= 3 and report["faults"] == []
    store = "kernels.cpp", line_of(program / "kernels.cpp", "the overrun")
    for name, kind, words, place in [
        ("overrun", "write-outside", "allocation's 240\n  at byte 2", store),
        ("freed", "use-after-free", "of `malloc_device #2`", store),
        ("device", "write-outside", "on device 1 is in the memory of device 0", store),
        ("host", "read-outside", "outside the device's", (store[0], store[1] - 1)),
        ("race", "group-race", "", ("main.cpp", line_of(program / "main.cpp", "= i;"))),
        ("copy", "failure", "from byte 32 on reach outside", None),
    ]:
        done, report = emulate(f"build/program {name}", *options, cwd=program, status=1)
        (fault,) = report["faults"]
        assert (fault["kind"], report["command_status"]) == (kind, 0)
        assert words in fault["message"] and fault["message"] in done.stderr
        assert fault["message"] in done.stdout
        lines = [(Path(it["file"]).name, it["line"]) for it in fault["lines"]]
        assert lines[:1] == ([place] if place else [])
    for allowed in "group-race", f"@main.cpp:{line_of(program / 'main.cpp', '= i;')}":
        variables = {"TCH_XPU_CHECK_OPTIONS": allowed + " seed=5"}
        _, report = emulate("build/program race", *options, cwd=program, env=variables)
        assert (report["seed"], report["faults"]) == (5, [])


def test_kernels_are_judged_by_the_emulated_gpu_and_the_register_mode(
    emulate, tmp_path
):
    (tmp_path / "main.cpp").write_text("""#include <sycl/sycl.hpp>
#include <sycl/ext/intel/esimd.hpp>
int main() try {
  sycl::queue().parallel_for(sycl::nd_range<1>(6400, 64), [](sycl::nd_item<1>) SYCL_ESIMD_KERNEL {
    sycl::ext::intel::esimd::slm_init<65537>(); }).wait();
} catch (...) {}""")
    line = "icpx -fsycl -c main.cpp && icpx -fsycl main.o {} && ./a.out"
    sample = {"TCH_XPU_CHECK_OPTIONS": "sample=4"}
    done, report = emulate(line.format(""), "--check", cwd=tmp_path, env=sample)
    assert report["sampled"] == 1 and "not valid" in done.stderr
    for flags, gpu, words, number in [
        ("", "dg2", "65537 bytes of SLM, and dg2", 5),
        ("-Xs -doubleGRF", "bmg", "at most 32 with 256 registers", 4),
    ]:
        _, report = emulate(
            line.format(flags), "--check", f"--as={gpu}", cwd=tmp_path, status=1
        )
        (fault,) = report["faults"]
        assert words in fault["detail"] and fault["lines"][0]["line"] == number


def test_ccache_keeps_the_objects_of_each_mode_apart(emulate, tmp_path):
    (tmp_path / "main.cpp").write_text(
        "#include <sycl/sycl.hpp>\nint main() { sycl::queue().single_task([] {}).wait(); }"
    )
    line = "ccache icpx -fsycl -c main.cpp && icpx -fsycl main.o && ./a.out"
    own = {
        "CCACHE_DIR": tmp_path / "cache",
        "CCACHE_SLOPPINESS": "include_file_mtime,include_file_ctime",
    }
    for options in [], ["--check"]:
        assert emulate(line, *options, cwd=tmp_path, env=own)[1]["launches"] == 1


def test_the_package_installs_its_pytest_plugin(installed):
    script = "from importlib.metadata import *; print(entry_points(group='pytest11'))"
    assert "tch_xpu.pytest_plugin" in run(installed, "-c", script, alone=True).stdout


def test_a_dependency_file_lists_the_headers(program):
    (listing,) = program.glob("build/**/callee.cpp.o.d")
    assert "a\\ CMake\\ program/kernels.hpp" in listing.read_text()


def test_a_sycl_extension_is_installed_run_and_checked(emulate, installed, tmp_path):
    folder = shutil.copytree(CASES / "extension", tmp_path / "extension")
    (folder / "use.py").write_text(
        "import sys, torch, doubling\n"
        "x = torch.arange(float(sys.argv[1]), device=sys.argv[2])\n"
        "print(getattr(torch.ops.doubling, sys.argv[3])(x).sum().item())\n"
    )

    def use(arguments, first="", status=1):
        line = f'{first}"$PYTHON" use.py {arguments}'
        return emulate(line, "--check", "--as=bmg,bmg", cwd=folder, status=status)

    install = '"$PYTHON" -m pip install --no-index . >&2 && '
    done, report = use("32 xpu twice", install, status=0)
    assert (done.stdout, report["launches"]) == (f"{2.0 * sum(range(32))}\n", 1)

    done, report = use("30 xpu twice")
    place = f"twice.sycl:{line_of(folder / 'twice.sycl', 'the overrun')}"
    assert "RuntimeError: kernel `twice(" in done.stderr and place in done.stderr
    assert [it["kind"] for it in report["faults"]] == ["read-outside", "write-outside"]
    assert "on device 0 is in the memory of device 1" in use("32 xpu:1 twice")[0].stderr
    assert "from the 'XPU' backend" in use("32 xpu for_cpu")[0].stderr


def test_pytorch_has_the_device(tmp_path):
    library = build(tmp_path / "libwhere.so", CASES / "where.cpp", "-t", "cpu")
    cases = [sys.executable, "-m", "pytest", "-n0", CASES / "device_cases.py"]
    run("tch-xpu", "emulate", "--as=bmg,ptl-h", "--", *cases, env={"WHERE": library})


def test_code_runs_only_on_the_kind_of_device_that_it_was_built_for(emulate, tmp_path):
    (tmp_path / "main.cpp").write_text(
        "#include <sycl/sycl.hpp>\nint main() { sycl::queue().single_task([] {}).wait(); }"
    )
    real = {"REAL": shutil.which("icpx")}
    line = '"$REAL" -fsycl main.cpp -o real && ./real; exit 0'
    assert "it is GPU code" in emulate(line, cwd=tmp_path, env=real, status=1)[0].stderr
    # Another compiler links it, as setuptools has it do.
    line = (
        'icpx -fsycl -c main.cpp && g++ main.o -L"${REAL%/*}/../lib" -lsycl && ./a.out'
    )
    assert emulate(line, cwd=tmp_path, env=real)[1]["launches"] == 1
    assert "runs only there" in run(tmp_path / "a.out", status=-6).stderr


@pytest.mark.parametrize(
    "arguments, status, words",
    [
        (["--as=b999", "true"], 2, "wanted one of bmg, ptl-h"),
        (["no such program"], 1, "cannot run no such program"),
        (["--json=/dev/null/report", "true"], 1, "/dev/null"),
        (["tch-xpu", "emulate", "true"], 1, "already runs under"),
        (["sh", "-c", "kill $$"], 143, "0 launch(es)"),
        (["icpx", "-fsycl", "-c", "absent.cpp"], 1, "absent.cpp"),
    ],
)
def test_bad_input_is_named(arguments, status, words):
    assert words in run("tch-xpu", "emulate", *arguments, status=status).stderr
