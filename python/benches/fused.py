"""The operators' `rms_norm` kernel beside the one that `torch.compile` fuses.

Both sides have the same tensors and threads, and allocate their result.
"""

import os
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import tch_xpu
import torch

OPS = Path(__file__).parents[2] / "crates/ops"
# Each ratio's dtype. The sizes are those of `rms_norm` in transformer.rs.
CASES = {"rms_norm_fused": torch.float32, "rms_norm_fused_f16": torch.float16}
ROWS, COLS, EPS = 4096, 4096, 1e-5
ROUNDS, CALLS = 5, 10


def seconds(call: Callable[[], object], device: str) -> float:
    """Of one call. The untimed ones outlast the other side's spinning threads."""
    wait = torch.get_device_module(device).synchronize
    warm = time.perf_counter() + 0.3
    while time.perf_counter() < warm:
        call()
        wait()
    start = time.perf_counter()
    for _ in range(CALLS):
        call()
    wait()
    return (time.perf_counter() - start) / CALLS


def compare(name: str, library: tch_xpu.Library, device: str) -> float:
    kernel, dtype = library.kernel("rms_norm"), CASES[name]
    x = torch.randn(ROWS, COLS, dtype=dtype, device=device)
    weight = torch.randn(COLS, dtype=dtype, device=device)

    def ours() -> torch.Tensor:
        y = torch.empty_like(x)
        kernel(x, weight, y, EPS)
        return y

    def eager(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.rms_norm(x, [COLS], weight, EPS)

    fused = torch.compile(eager, fullgraph=True, dynamic=False)
    sides: dict[str, Callable[[], torch.Tensor]] = {
        "ours": ours,
        "torch.compile": lambda: fused(x, weight),
        "eager torch": lambda: eager(x, weight),
    }
    wanted = eager(x.cpu().double(), weight.cpu().double()).to(dtype)
    for side in "ours", "torch.compile":
        torch.testing.assert_close(sides[side]().cpu(), wanted)
    rounds = [[seconds(call, device) for call in sides.values()] for _ in range(ROUNDS)]
    medians = map(statistics.median, zip(*rounds, strict=True))
    times: dict[str, float] = dict(zip(sides, medians, strict=True))
    report = (f"{side} {took * 1e3:.2f} ms" for side, took in times.items())
    print(f"{name}: {', '.join(report)}")
    return times["ours"] / times["torch.compile"]


def measure(work: Path) -> dict[str, float]:
    device, target = ("xpu", "spirv") if torch.xpu.is_available() else ("cpu", "cpu")
    threads = os.environ.get("TCH_XPU_THREADS") or len(os.sched_getaffinity(0))
    torch.set_num_threads(int(threads))
    torch.manual_seed(0)
    print(f"device: {device}, {torch.get_num_threads()} threads")
    source, path = OPS / "kernels/norm/rms_norm.cpp", work / "libnorm.so"
    options = [f"-I{OPS}/include", f"--target={target}", f"--output={path}"]
    subprocess.run(["tch-xpu", "build", source, *options], check=True)
    return {name: compare(name, tch_xpu.Library(path), device) for name in CASES}
