"""Libraries and wheels are built once in a run, and shared."""

import importlib
import os
import shutil
import sys
from pathlib import Path

import pytest
import tch_xpu
from support import AXPY, KERNELS, ROOT, build, pip, project, run, wheel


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


def is_snapshot_file(name):
    return name and (ROOT / name).is_file()


@pytest.fixture(scope="session")
def from_git(work):
    """The wheel of tch_xpu itself, which pip builds from a git URL."""
    clone = work.parent / "repository"
    listing = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in filter(
        is_snapshot_file, run("git", *listing, cwd=ROOT).stdout.split("\0")
    ):
        (clone / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, clone / name)
    # Under a hook, these would turn the commands below on the real repository.
    local = dict.fromkeys(run("git", "rev-parse", "--local-env-vars").stdout.split())
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    commit = ["commit", "--no-verify", "--no-gpg-sign", "--message=snapshot"]
    for step in ["init"], ["add", "--all"], commit:
        run(*git, *step, cwd=clone, env=local)
    # Unoptimised, and with the dependencies of earlier runs.
    target = Path(os.environ["TCH_XPU_CACHE"]) / "from-git"
    options = ["--no-build-isolation", "--config-settings=build-args=--profile dev"]
    variables = {
        **local,
        "CARGO_TARGET_DIR": target,
        "CARGO_PROFILE_DEV_DEBUG": "false",
    }
    url = f"git+{clone.as_uri()}"
    pip(sys.executable, "wheel", *options, "-w", work / "own", url, env=variables)
    shutil.rmtree(clone)
    (built,) = (work / "own").glob("tch_xpu-*-cp310-abi3-*.whl")
    return built
