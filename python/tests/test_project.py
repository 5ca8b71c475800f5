"""What `tch-xpu wheel` makes of a project's pyproject.toml, and of its mistakes."""

import hashlib
import shutil

import pytest
from support import AXPY, KERNELS, edit, project, python, run, unpack, wheel

INTELS = "intel-variant-provider"
SETTINGS = f"""targets = ["cpu"]
signatures = [
  '''
  {AXPY.replace(" n: i32", chr(10) + "       n: i32")}''',
]"""


@pytest.fixture
def folder(tmp_path):
    return project(tmp_path / "plain", "Plain.Kernels", KERNELS / "plain.cpp", SETTINGS)


def digest(file):
    """pytest takes minutes to show how the bytes of two wheels differ."""
    return hashlib.sha256(file.read_bytes()).hexdigest()


@pytest.mark.parametrize(
    "old, new",
    [
        ("\n", "\r\n"),
        ("[project]", "\ufeff[project]"),
        ('["cpu"]', '[" CPU", "Cpu"]'),
        ("targets", "format = 1\ntargets"),
    ],
)
def test_other_spellings_give_the_same_wheel(folder, plain_wheel, old, new):
    edit(folder, old, new)
    (built,) = wheel(folder)
    assert built == folder / "dist" / plain_wheel.name
    assert digest(built) == digest(plain_wheel)


def test_the_letter_case_of_gpu_targets_does_not_count(new_wheel, tmp_path):
    run("tch-xpu", "new", tmp_path / "my-kernels")
    edit(tmp_path / "my-kernels", '"bmg", "ptl-h", "spirv"', '"BMG", "Ptl-H", "SPIRV"')
    assert digest(wheel(tmp_path / "my-kernels")[0]) == digest(new_wheel)


@pytest.mark.parametrize(
    "old, new, line, message",
    [
        ("targets", "target", 7, "unknown key `target`, expected one of"),
        ("version", "script = {}\nversion", 3, "unknown key `script`"),
        ("targets", 'format = 2\nlater = ""\ntargets', 7, "wanted format 1, found 2"),
        ("targets", 'format = "1"\ntargets', 7, "write it as a bare number"),
        ("targets", "grf = 64\ntargets", 7, "128, 256 or auto"),
        ("targets", 'module = "class"\ntargets', 7, "cannot name the package"),
        ("targets", 'python = "absent"\ntargets', 7, "there is no folder absent"),
        ("targets", 'includes = [".", "lost"]\ntargets', 7, "there is no folder lost"),
        ('["cpu"]', '["cpu",\n" B580"]', 8, "target `b580`; did you mean `bmg`"),
        ("targets", 'variants.property = "A b"\ntargets', 7, "a property name"),
        ("targets", 'variants.provider = ""\ntargets', 7, "wanted a requirement"),
        ("targets", f'variants.provider = "{INTELS}"\ntargets', 7, "`device_ip`"),
        ("targets", 'needs = ["fp64",\n"xmx"]\ntargets', 8, "dpasw, found `xmx`"),
        ('["cpu"]', '"cpu"', 7, "expected a sequence"),
        ('["cpu"]', '["cpu]', 7, "string"),
        ("targets =", "targets\u00a0=", 7, "retype the line's U+00A0"),
        ('"1.0"', "\u201c1.0\u201d", 3, "retype the line's U+201C"),
        ('"1.0"', '"1.0"\ndependencies = ["torch => 2"]', 4, "wanted a requirement"),
        ('"1.0"', '"1.0"\noptional-dependencies.a = [""]', 4, "wanted a requirement"),
        ('"1.0"', '"1.0"\ndependencies = ["a; os = 1"]', 4, "wanted a requirement"),
        ('"1.0"', '"1.0"\ndependencies = ["a @"]', 4, "wanted a requirement"),
        ('"1.0"', '"1.0"\ndependencies = ["torch->=2"]', 4, "must end with a letter"),
        ('"1.0"', '"1.0"\ndependencies = ["a[b_]"]', 4, "must end with a letter"),
        ("Plain.Kernels", "", 2, "wanted a name"),
        ("plain.cpp", "lost.cpp", 6, "there is no file lost.cpp"),
        ("Plain.Kernels", "../up", 2, "wanted a name"),
        ("Plain.Kernels", "torch", 2, "cannot name the package"),
        ('"1.0"', '"one"', 3, "version"),
        ('"1.0"', '"1.0"\ndescription = "a\\nRequires-Dist: b"', 4, "wanted one line"),
        ("x: In<f32", "x: In<float", 10, "bad signature: "),
        ("factor: f32", "factor f32", 11, "bad signature: "),
        ("axpy", "axpi", 9, "function `axpi`, found announce, axpy"),
        ("factor: f32", "factor: f64", 9, "its C++ function has `f32` there"),
        (",\n]", ',\n"axpy(queue)"]', 12, "`axpy` has a signature already"),
    ],
)
def test_a_mistake_is_reported_with_its_line(folder, old, new, line, message):
    edit(folder, old, new)
    error = run("tch-xpu", "wheel", folder, status=1).stderr
    assert f"pyproject.toml, line {line}: " in error and message in error
    assert not (folder / "dist").exists()


def test_what_is_missing_is_named(folder, tmp_path):
    def error(*arguments, **options):
        return run("tch-xpu", "wheel", *arguments, status=1, **options).stderr

    assert "is not a folder" in error(tmp_path / "absent")
    assert "needs a pyproject.toml" in error(tmp_path)
    assert "is not the package tch_xpu" in error(
        folder, env={"TCH_XPU_PYTHON_PACKAGE": folder}
    )
    assert "which python cannot import" in error(folder, alone=True, cwd="/")
    edit(folder, "signatures", 'variants.provider = "ours"\nsignatures')
    assert "has none" in error(folder, "--variants")
    edit(folder, 'variants.provider = "ours"\n', "")
    edit(folder, SETTINGS, 'targets = ["cpu"]')
    assert "no kernel has a signature" in error(folder)
    edit(folder, "tool.tch-xpu", "tool.tch_xpu")
    assert "needs [tool.tch-xpu]" in error(folder)


def test_the_folder_above_the_package_is_refused(folder):
    (folder / "src/plain_kernels").mkdir(parents=True)
    (folder / "src/plain_kernels/__init__.py").touch()
    edit(folder, "targets", 'python = "src"\ntargets')
    error = run("tch-xpu", "wheel", folder, status=1).stderr
    assert "line 7: " in error and "name src/plain_kernels" in error


def test_a_failed_build_leaves_earlier_wheels(folder, plain_wheel):
    (folder / "dist").mkdir()
    shutil.copy(plain_wheel, folder / "dist")
    (folder / "plain.cpp").write_text("#error unfinished\n")
    assert "unfinished" in run("tch-xpu", "wheel", folder, status=1).stderr
    (kept,) = (folder / "dist").iterdir()
    assert digest(kept) == digest(plain_wheel)


def test_a_checked_wheel_under_another_name_finds_a_wrong_signature(folder, tmp_path):
    edit(folder, "targets", 'module = "other"\ntargets')
    edit(folder, "y: Out<f32, [..n]>", "y: Out<f32, [n / 2]>")
    site = unpack(wheel(folder, "--check")[0], tmp_path / "site")
    script = "import torch, other; torch.ops.other.axpy(torch.ones(32), None, 1.0)"
    error = python(script, cwd=site, env={"TCH_XPU_CHECK": 1}, status=1).stderr
    assert "other._tch_xpu.errors.Fault: " in error and "plain.cpp:" in error


def test_a_function_returns_a_zeroed_output_or_its_status(folder, tmp_path):
    signature = "histogram(x: In<i32, [n]>, c: Zeroed<i32, [k]>, n: i32, k: i32, queue) -> status"
    edit(folder, ",\n]", f',\n"{signature}"]')
    script = """
        import pytest, torch, plain_kernels
        torch.use_deterministic_algorithms(True)  # New memory is then full of the largest int.
        x = torch.tensor([2, 0, 2], dtype=torch.int32)
        assert plain_kernels.histogram(x, 4).tolist() == [1, 0, 2, 0]
        with pytest.raises(plain_kernels.KernelError, match="status -1"):
            plain_kernels.histogram(x, 2)
    """
    python(script, cwd=unpack(wheel(folder)[0], tmp_path / "site"))


def test_kernels_that_need_another_library_make_no_manylinux_wheel(folder):
    (folder / "empty.c").write_text("")
    run("gcc", "-shared", "empty.c", "-o", "libmine.so", cwd=folder)
    edit(folder, "targets", 'flags = ["-Wl,--no-as-needed", "-L.", "-lmine"]\ntargets')
    done = run("tch-xpu", "wheel", folder)
    assert done.stdout.endswith("-linux_x86_64.whl\n")
    assert "warning: the kernels need libmine.so" in done.stderr
