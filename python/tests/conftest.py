"""Libraries and wheels are built once in a run, and shared."""

import importlib
import shutil
import sys
from pathlib import Path

import pytest
import tch_xpu
from support import AXPY, KERNELS, build, project, run, wheel


@pytest.fixture(scope="session")
def work(tmp_path_factory):
    return tmp_path_factory.mktemp("shared") / "mes projets à essayer"


@pytest.fixture(scope="session", params=["direct", "portable"])
def package(request, work):
    """tch_xpu as it calls libtorch directly, and a copy that goes through Python."""
    name = "tch_xpu"
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "portable":
            name = "tch_xpu_portable"
            if name not in sys.modules:
                unused = shutil.ignore_patterns("bin", "__pycache__")
                shutil.copytree(
                    tch_xpu.__path__[0], work / "copies" / name, ignore=unused
                )
            patch.syspath_prepend(work / "copies")
            patch.setenv("TCH_XPU_PYTHON_PORTABLE", "1")
        chosen = importlib.import_module(name)
        assert chosen.Kernel.__name__ == "Kernel"
    assert chosen._runtime.host.calls_directly == (request.param == "direct")
    return chosen


@pytest.fixture(scope="session")
def targets():
    import torch

    return "spirv,cpu" if torch.xpu.is_available() else "cpu"


@pytest.fixture(scope="session")
def described_path(work, targets):
    return build(work / "libdescribed.so", KERNELS / "described.cpp", "-t", targets)


@pytest.fixture(scope="session")
def plain_path(work, targets):
    return build(work / "libplain.so", KERNELS / "plain.cpp", "-t", targets, "--check")


@pytest.fixture
def described(package, described_path):
    return package.Library(described_path)


@pytest.fixture
def plain(package, plain_path):
    return package.Library(plain_path)


@pytest.fixture(scope="session")
def new_wheel(work):
    """The wheel of a project from `tch-xpu new`, which is gone."""
    run("tch-xpu", "new", work / "my-kernels")
    (built,) = wheel(work / "my-kernels", "-o", work / "dist")
    shutil.rmtree(work / "my-kernels")
    return built


@pytest.fixture(scope="session")
def plain_wheel(work):
    """The wheel of an unchanged plain dispatcher, whose project is gone."""
    settings = f'targets = ["cpu"]\nsignatures = ["{AXPY}"]'
    folder = project(work / "plain", "Plain.Kernels", KERNELS / "plain.cpp", settings)
    (built,) = wheel(folder, "-o", work / "dist")
    shutil.rmtree(folder)
    return built


@pytest.fixture(scope="session")
def shapes_wheel(work):
    """A wheel with each form of function."""
    source = Path(__file__).parent / "kernels/shapes.cpp"
    (built,) = wheel(project(work / "shapes", "shapes", source, 'targets = ["cpu"]'))
    return built
