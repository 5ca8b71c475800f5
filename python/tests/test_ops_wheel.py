"""The wheel of `crates/ops`, whose own tests try each kernel at length."""

import importlib
import json
import os
import re
import sys
from pathlib import Path

import gguf
import pytest
import torch
from support import ROOT, python, run, unpack, wheel
from torch.nn import functional


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ops")
    # Unoptimised, and with what earlier runs have built.
    target = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "ops-wheel"
    cargo = {"CARGO_TARGET_DIR": target, "CARGO_PROFILE_RELEASE_OPT_LEVEL": 0}
    (made,) = wheel(ROOT / "crates/ops", "-o", folder, "--target", "cpu", env=cargo)
    assert "manylinux_2_28" in made.name
    return unpack(made, folder)


@pytest.fixture(scope="module")
def ops(folder):
    sys.path.append(str(folder))
    torch.manual_seed(0)
    return importlib.import_module("tch_xpu_ops")


def close(found, expected):
    torch.testing.assert_close(found.double(), expected, rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("m, n", [(1, 40), (5, 33), (200, 33), (200, 64)])
def test_one_linear_takes_every_count_of_rows(ops, m, n):
    x, weight = torch.randn(m, 72).half(), torch.randn(n, 72).half()
    close(ops.linear(x, weight), x.double() @ weight.double().T)


@pytest.mark.parametrize("queries", [1, 20])
def test_attention_with_and_without_pages(ops, queries):
    q, k, v = (torch.randn(rows, 2, 64).half() for rows in (queries, 30, 30))
    keys, values = torch.zeros(2, 3, 16, 2, 64).half()
    ops.reshape_and_cache_flash(k, v, keys, values, torch.arange(16, 46))
    tables = [torch.tensor(it).int() for it in ([[1, 2]], [0, queries], [30])]
    paged = ops.paged_attention(q, keys, values, *tables)

    q, k, v = (it.transpose(0, 1)[None] for it in (q, k, v))
    seen = torch.ones(queries, 30).tril(30 - queries).bool()
    expected = functional.scaled_dot_product_attention(
        q.double(), k.double(), v.double(), seen
    )
    close(paged, expected[0].transpose(0, 1))
    close(ops.attention(q, k, v, True, 0.125), expected)


def test_the_fused_forms(ops):
    x, residual, weight = torch.randn(3, 64), torch.randn(3, 64), torch.randn(64)
    close(ops.silu_and_mul(x), (functional.silu(x[:, :32]) * x[:, 32:]).double())
    expected = functional.rms_norm((x + residual).double(), [64], weight.double(), 1e-6)
    ops.fused_add_rms_norm(x, residual, weight, 1e-6)
    close(x, expected)


@pytest.mark.parametrize(
    "name, factors", [("Q4_0", [0]), ("Q8_0", [0]), ("Q4_K", [0, 2]), ("Q6_K", [208])]
)
def test_each_weight_is_that_of_ggufs_own_dequantiser(ops, name, factors):
    kind, n = gguf.GGMLQuantizationType[name], 19
    weights, size = gguf.GGML_QUANT_SIZES[kind]
    count, seeded = 544 // weights, torch.Generator().manual_seed(1)
    blocks = torch.randint(256, (n, count, size), dtype=torch.uint8, generator=seeded)
    for at in factors:
        halves = (torch.randn(n, count, 1, generator=seeded) / 100).half()
        blocks[..., at : at + 2] = halves.view(torch.uint8)
    blocks = blocks.view(n, -1)
    expected = torch.from_numpy(gguf.dequantize(blocks.numpy(), kind)).double()

    numbers, scales = getattr(ops, f"pack_{name.lower()}")(blocks)
    each_alone = torch.eye(count * weights, dtype=torch.float16)
    found = ops.linear_packed(each_alone, numbers, scales, None, n).double().T
    # Up to four roundings to f16, of numbers no greater than their group's greatest.
    greatest = expected.view(n, -1, 32).abs().amax(2).repeat_interleave(32, 1)
    assert ((found - expected).abs() <= greatest * 4 * 2**-11).all()


@pytest.mark.parametrize("cases", ["registration_cases.py", "opinfo_cases.py"])
def test_torchs_operators_run_our_kernels_on_the_emulated_device(
    folder, cases, tmp_path
):
    report = tmp_path / "report.json"
    command = ["tch-xpu", "emulate", "--as=bmg,ptl-h", "--json", report, "--"]
    command += [sys.executable, "-m", "pytest", "-n0", "--tb=short"]
    path = os.pathsep.join([str(folder), os.environ["PYTHONPATH"]])
    variables = {"PYTHONPATH": path, "OMP_NUM_THREADS": 1}
    run(*command, Path(__file__).parent / "aten" / cases, env=variables)
    # torch's kernels are no launches.
    assert json.loads(report.read_text())["launches"] > 0


def test_registering_without_an_xpu_changes_nothing(folder):
    script = """
        import torch, tch_xpu_ops as ops
        ops.register()
        print((torch.ones(2) + 1).tolist(), ops.registered()["aten::add.Tensor"])
    """
    found = python(script, cwd=folder, alone=True).stdout
    assert found == "[2.0, 2.0] Counts(handled=0, declined=0, failed=0)\n"


def test_only_registering_needs_the_pytorch_that_it_was_built_with(folder):
    script = """
        import torch, tch_xpu_ops as ops
        torch.__version__ = "2.99.0+xpu"
        ops.unregister()
        print(ops.registered(), ops.softmax(torch.ones(1, 2)).tolist())
        ops.register()
    """
    done = python(script, cwd=folder, alone=True, status=1)
    assert done.stdout == "{} [[0.5, 0.5]]\n"
    release = ".".join(torch.__version__.split(".")[:2])
    assert f"wanted PyTorch {release}, found 2.99.0+xpu\n  fix:" in done.stderr


def test_the_crate_comes_with_its_licences_and_names_no_folder(folder):
    (licences,) = folder.glob("*.dist-info/licenses/crate/LICENSES.txt")
    assert re.search(r"^torch-sys \d", licences.read_text(), re.MULTILINE)
    binary = (folder / "tch_xpu_ops/_tch_xpu/crate.so").read_bytes()
    for place in Path.home(), os.environ["TCH_XPU_CACHE"], ROOT:
        assert os.fsencode(f"{place}/") not in binary


def test_the_functions_and_the_crate_name_their_kernels_apart(folder):
    """A GPU's runtime knows a kernel by its name alone, and both have softmax."""
    # The namespaces in its mangled names.
    files = "libtch_xpu_ops_kernels.so", "_tch_xpu/crate.so"
    ours, crates = (
        set(re.findall(rb"ZNS_(\d+[a-z_]+)7softmaxI", file.read_bytes()))
        for file in (folder / "tch_xpu_ops" / name for name in files)
    )
    assert ours and crates and not ours & crates
