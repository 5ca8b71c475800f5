"""What pip builds: tch_xpu itself from a git URL, and projects through its backend."""

import shutil
import sys
import zipfile
from pathlib import Path

from support import AXPY, KERNELS, environment, pip, project, python, run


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
    again = [*install, "--force-reinstall", "--no-deps"]
    pip(program, *again, tmp_path / "plain_two-1.0.tar.gz")
    script = """
        import torch, plain_two
        assert plain_two._kernels.library.targets == ["cpu"]
        assert plain_two.double(torch.arange(3.0)).tolist() == [0, 2, 4]
    """
    python(script, program=program, alone=True, cwd="/")


def test_an_editable_install_rebuilds_after_an_edit(tmp_path):
    source = Path(__file__).parent / "kernels/edited.cpp"
    settings = 'targets = ["cpu"]\npython = "src"\n\n[build-system]\nrequires = []\nbuild-backend = "tch_xpu.build"'
    folder = project(tmp_path / "mon projet", "edited", source, settings)
    (folder / "src").mkdir()
    (folder / "src/__init__.py").write_text("from ._kernels import *\nNOTE = 'one'\n")
    program = environment(tmp_path / "venv")
    install = [
        "install",
        "--no-index",
        "--no-deps",
        "--no-build-isolation",
        "-e",
        folder,
    ]
    run(sys.executable, "-m", "pip", "--python", program, *install)

    def use(**options):
        script = "import edited, torch; print(edited.NOTE, edited.shift(torch.ones(1)).item())"
        return python(script, program=program, alone=True, cwd="/", **options)

    def change(name, old, new):
        (folder / name).write_text((folder / name).read_text().replace(old, new))

    assert use().stdout == "one 2.0\n"
    change("src/__init__.py", "one", "three")
    change("edited.cpp", "+ 1", "+ 2")
    assert use().stdout == "three 3.0\n"
    change("edited.cpp", "+ 2", "+ missing")
    error = use(status=1).stderr
    assert "ImportError" in error and "edited.cpp:8" in error and "'missing'" in error
