"""The user's own files in a wheel."""

import zipfile

import pytest
from support import AXPY, KERNELS, project, python, run, unpack, wheel


def make(tmp_path, files, own="own"):
    settings = f'targets = ["cpu"]\nsignatures = ["{AXPY}"]\npython = "{own}"'
    folder = project(tmp_path / "plain", "plain", KERNELS / "plain.cpp", settings)
    for name, text in files.items():
        (folder / own / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / own / name).write_text(text)
    return folder


def test_the_whole_folder_goes_in_with_its_run_bits_and_no_earlier_wheel(tmp_path):
    folder = make(tmp_path, {"tool.sh": "", "vendor/other-1.0.whl": ""}, own=".")
    (folder / "tool.sh").chmod(0o700)
    for output in "dist", "out", "other", "dist":
        (built,) = wheel(folder, "-o", folder / output)
    with zipfile.ZipFile(built) as archive:
        modes = {one.filename: one.external_attr >> 16 for one in archive.infolist()}
    assert [name for name in modes if name.endswith(".whl")] == [
        "plain/vendor/other-1.0.whl"
    ]
    assert (modes["plain/tool.sh"], modes["plain/plain.cpp"]) == (0o100755, 0o100644)

    kept = built.rename(tmp_path / "kept")
    kept.write_text("stale")
    built.symlink_to(kept)
    wheel(folder)
    assert built.is_symlink() and zipfile.is_zipfile(kept)


@pytest.mark.parametrize(
    "files, place, name",
    [
        (
            {"__init__.py": "import torch\nfrom . import _ext"},
            "__init__.py, line 2",
            "_ext",
        ),
        (
            {"__init__.py": "from plain._C import *", "_C.pyi": ""},
            "__init__.py, line 1",
            "_C",
        ),
        (
            {"__init__.py": "from ._kernels import axpi"},
            "__init__.py, line 1",
            "_kernels.axpi",
        ),
        (
            {"__init__.py": "import plain.a.b", "a/b.py": "\nfrom .._ext import axpy"},
            "a/b.py, line 2",
            "_ext",
        ),
        (
            {
                "__init__.py": "try:\n import plain._ext\nexcept ImportError:\n raise OSError"
            },
            "__init__.py, line 2",
            "_ext",
        ),
    ],
)
def test_a_package_that_could_not_be_imported_is_refused(tmp_path, files, place, name):
    folder = make(tmp_path, files)
    error = run("tch-xpu", "wheel", folder, status=1).stderr
    assert f"own/{place}: the wheel has no `plain.{name}`" in error
    assert not (folder / "dist").exists()


def test_an_old_extension_is_not_shipped(tmp_path):
    folder = make(tmp_path, {"_ext.cpython-312-x86_64-linux-gnu.so": ""})
    assert "for one Python alone" in run("tch-xpu", "wheel", folder, status=1).stderr


def test_imports_that_work_or_may_never_run_are_taken(tmp_path):
    init = """
from typing import TYPE_CHECKING
from ._kernels import *
from ._kernels import library as library, __all__
LIMIT = 3
from . import axpy, helper, data
if TYPE_CHECKING:
    from . import _typed
try:
    from . import _optional
except ImportError:
    pass
"""
    files = {"__init__.py": init, "helper.py": "from plain import LIMIT", "data/a": ""}
    done = run("tch-xpu", "wheel", make(tmp_path, files))
    (warning,) = (line for line in done.stderr.splitlines() if "warning" in line)
    assert warning.endswith("line 10: the wheel has no `plain._optional`")
    python("import plain", cwd=unpack(done.stdout.strip(), tmp_path / "site"))
