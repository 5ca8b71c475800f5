"""The ratios that Python measures: those of fused.py, and these.

Each baseline is a pybind11 torch extension, baseline.cpp, that makes the same checks.

    wheel_rebuild       `tch-xpu wheel`, to the build of the extension and its kernels
    python_call         a raw `Kernel` that is given its output, to the extension
    python_call_whole   the same, to one that also does the rest of a launch
    python_call_wheel   a wheel's function, to the extension with `at::empty` in C++
    python_function     the same, to one that also does the rest of a launch

usage: bench.py RATIOS_JSON [FILTER]. `./x bench` runs it.
"""

import ctypes
import importlib
import json
import multiprocessing
import os
import re
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
import timeit
import uuid
import zipfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from types import ModuleType

import fused
import torch

HERE = Path(__file__).parent
NAMES = ["wheel_rebuild", "python_call", "python_call_whole", "python_call_wheel"]
NAMES += ["python_function"]


def run(*command: str | Path) -> None:
    uncached = {**os.environ, "CCACHE_DISABLE": "1"}
    subprocess.run(command, check=True, env=uncached, stdout=sys.stderr)


def new_project(work: Path) -> Path:
    """`scale` under a name that no cache has seen, and the empty dispatcher."""
    project = work / f"kernels_{uuid.uuid4().hex}"
    run("tch-xpu", "new", project)
    with (project / "kernels/scale.cpp").open("a") as source:
        source.write((HERE / "empty.cpp").read_text())
    with (project / "pyproject.toml").open("a") as settings:
        settings.write("cpu = false\n")
    return project


def build_wheel(project: Path, site: Path, target: str = "bmg") -> None:
    run("tch-xpu", "wheel", project, "--target", target)
    with zipfile.ZipFile(next(project.glob("dist/*.whl"))) as wheel:
        wheel.extractall(site)


def build_baseline(project: Path, site: Path) -> None:
    """The kernel library and the wrapper at the same time, as a parallel make would."""
    library, wrapper = site / "libbaseline_kernels.so", site / "wrapper.o"
    kernels = [
        "icpx",
        "-fsycl",
        "-fsycl-targets=spir64_gen",
        "-Xs",
        "-device bmg",
        "-O3",
    ]
    kernels += [
        "-std=c++20",
        "-shared",
        "-fPIC",
        f"-I{HERE}/../../crates/builder/include",
    ]
    libtorch = Path(os.environ["LIBTORCH"])
    includes = [libtorch / "include", libtorch / "include/torch/csrc/api/include"]
    includes += [Path(sysconfig.get_path("include"))]
    compiler = [
        "g++",
        "-O2",
        "-std=c++17",
        "-fPIC",
        *(f"-I{path}" for path in includes),
    ]
    with ThreadPoolExecutor() as pool:
        jobs = [
            pool.submit(run, *kernels, project / "kernels/scale.cpp", "-o", library),
            pool.submit(run, *compiler, "-c", HERE / "baseline.cpp", "-o", wrapper),
        ]
    for job in jobs:
        job.result()
    links = [f"-L{libtorch}/lib", f"-L{torch.__path__[0]}/lib"]
    links += ["-ltorch_python", "-ltorch_cpu", "-lc10"]
    run("g++", "-shared", wrapper, library, *links, "-o", site / "baseline.so")


def empty_package(work: Path, site: Path) -> ModuleType:
    """The package of a wheel that has the empty dispatcher, for this machine."""
    (project := work / "empty").mkdir()
    shutil.copy(HERE / "empty.cpp", project)
    (project / "pyproject.toml").write_text(
        '[project]\nname = "empty"\nversion = "1"\n'
        '[tool.tch-xpu]\nsources = ["empty.cpp"]\n'
    )
    build_wheel(project, site, "spirv" if torch.xpu.is_available() else "cpu")
    importlib.invalidate_caches()
    return importlib.import_module("empty")


def time_calls(package: ModuleType) -> dict[str, float]:
    """The median seconds of a call, from rounds in which the cases take turns."""
    baseline = importlib.import_module("baseline")
    x = torch.empty(8, 4096, dtype=torch.half, device="xpu")
    w, y = x.new_empty(4096), torch.empty_like(x)
    for allocating in package.nothing, baseline.allocating, baseline.function:
        result = allocating(x, w, 1e-6)
        assert (result.shape, result.dtype, result.device) == (
            y.shape,
            y.dtype,
            y.device,
        )
    into, new = "f(x, w, y, 1e-6)", "f(x, w, 1e-6)"
    timers = {
        name: timeit.Timer(call, globals={"f": f, "x": x, "w": w, "y": y})
        for name, call, f in [
            ("Kernel", into, package.library.kernel("nothing")),
            ("pybind11", into, baseline.checked),
            ("pybind11, whole", into, baseline.whole),
            ("the wheel's function", new, package.nothing),
            ("pybind11, allocating", new, baseline.allocating),
            ("pybind11, allocating, whole", new, baseline.function),
        ]
    }
    calls = 2000
    rounds = [
        [timer.timeit(calls) / calls for timer in timers.values()] for _ in range(500)
    ]
    return dict(
        zip(timers, map(statistics.median, zip(*rounds, strict=True)), strict=True)
    )


def measure(work: Path) -> dict[str, float]:
    if not shutil.which(os.environ.get("TCH_XPU_OCLOC", "ocloc")):
        sys.exit("wheel_rebuild needs ocloc")
    project, site, seconds = new_project(work), work / "site", []
    sys.path.append(str(site))
    builds: list[Callable[[Path, Path], None]] = [build_wheel, build_baseline]
    for build in builds:
        start = time.perf_counter()
        build(project, site)
        seconds.append(time.perf_counter() - start)
    importlib.import_module(project.name)
    print("the wheel took {:.1f} s, and the extension {:.1f} s".format(*seconds))
    ratios = {"wheel_rebuild": seconds[0] / seconds[1]}

    if rig := os.environ.get("TCH_XPU_LIBTORCH_XPU"):
        os.environ["TCH_XPU_RIG_UNTIMED"] = "1"
        ctypes.CDLL(rig, ctypes.RTLD_GLOBAL)
        # The rig has no Python layer to initialise.
        vars(torch.xpu)["_lazy_init"] = lambda: None
    elif not torch.xpu.is_available():
        print("python_call: no ratio, since it needs a GPU or the rig")
        return ratios
    times = time_calls(empty_package(work, site))
    print("; ".join(f"{name}: {took * 1e9:.0f} ns" for name, took in times.items()))
    kernel, checked, whole, function, allocating, same = times.values()
    ratios["python_call"] = kernel / checked
    ratios["python_call_whole"] = kernel / whole
    ratios["python_call_wheel"] = function / allocating
    ratios["python_function"] = function / same
    return ratios


def main(output: str, pattern: str = "", *_criterions: str) -> None:
    ratios: dict[str, float] = {}
    for names, cases in (list(fused.CASES), fused.measure), (NAMES, measure):
        if pattern.startswith("-") or any(re.search(pattern, name) for name in names):
            # A process for each, since the rig must be loaded before torch is used.
            fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            with tempfile.TemporaryDirectory() as work, fresh:
                ratios |= fresh.submit(cases, Path(work)).result()
    if not ratios:
        return
    for name, ratio in ratios.items():
        print(f"{name}: {ratio:.4f}")
    path = Path(output)
    earlier = json.loads(path.read_text()) if path.exists() else {}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(earlier | ratios, indent=2, sort_keys=True) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
