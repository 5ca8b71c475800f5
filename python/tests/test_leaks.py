"""What a source archive or a wheel must not give away."""

import json
import os
import tarfile
import zipfile
from pathlib import Path

import pytest
from support import AXPY, KERNELS, ROOT, project, python, run, wheel

SDIST = "import tch_xpu.build as backend; backend.build_sdist('..')"


def make(tmp_path, settings="", files=()):
    common = f'targets = ["cpu"]\nsignatures = ["{AXPY}"]\n'
    source = KERNELS / "plain.cpp"
    folder = project(tmp_path / "plain", "plain", source, common + settings)
    for name in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    return folder


def archived(folder):
    python(SDIST, cwd=folder)
    with tarfile.open(folder.parent / "plain-1.0.tar.gz") as archive:
        assert all(file.isfile() and not file.uname for file in archive)
        return {name.removeprefix("plain-1.0/") for name in archive.getnames()}


def packaged(folder):
    with zipfile.ZipFile(*wheel(folder)) as archive:
        return {name for name in archive.namelist() if name.endswith(".json")}


@pytest.mark.parametrize("in_git", [False, True])
def test_ignored_files_stay_behind_unless_a_setting_names_them(tmp_path, in_git):
    files = ["credentials.json", "own/credentials.json", "own/a.json", ".made/a.h"]
    folder = make(tmp_path, 'python = "own"\nincludes = [".made"]', files)
    (folder / ".gitignore").write_text("credentials.json\r\nplain.cpp\r\n/own\r\n")
    if in_git:
        (folder / ".git").mkdir()
        (tmp_path / ".gitignore").write_text("*\n")
    always = {"PKG-INFO", "pyproject.toml", "plain.cpp"}
    assert archived(folder) == {*always, "own/a.json", ".made/a.h"}
    assert packaged(folder) == {"plain/a.json"}


def test_a_link_is_followed_inside_the_project_alone(tmp_path):
    folder = make(tmp_path, 'python = "own"', ["own/a.json", "data/b.json"])
    (folder / "own/data").symlink_to("../data")
    (folder / "own/c.json").symlink_to("a.json")
    (folder / "own/ignored").symlink_to(tmp_path / "nowhere")
    (folder / ".gitignore").write_text("ignored\n")
    assert {"own/c.json", "own/data/b.json"} < archived(folder)
    assert packaged(folder) == {"plain/a.json", "plain/c.json", "plain/data/b.json"}
    (tmp_path / "key").write_text("secret")
    link = folder / "own/link"
    for target, message in [
        (tmp_path / "key", "leads out of the project"),
        (tmp_path, "leads out of the project"),
        (folder, "leads back to itself"),
    ]:
        link.unlink(missing_ok=True)
        link.symlink_to(target)
        assert message in python(SDIST, cwd=folder, status=1).stderr
        assert message in run("tch-xpu", "wheel", folder, status=1).stderr


def test_a_source_archive_that_could_not_be_built_is_refused(tmp_path):
    folder = make(tmp_path, 'includes = ["../common"]', ["../common/a.h"])
    error = python(SDIST, cwd=folder, status=1).stderr
    assert "line 9: tool.tch-xpu.includes: a source archive would lack" in error
    assert not list(tmp_path.glob("*.tar.gz"))


@pytest.mark.parametrize(
    "line, message",
    [
        ('readme = "README.md"', "leads out of the project"),
        ('license-files = ["README.md"]', "leads out of the project"),
        ('dependencies = ["a @ git+https://t0ken@example.invalid/a"]', "or a token"),
        ('optional-dependencies.b = ["a @ ftp://me:t0ken@example.invalid"]', "a token"),
        ('urls.Home = "https://me:t0ken@example.invalid"', "or a token"),
    ],
)
def test_metadata_takes_in_no_secret(tmp_path, line, message):
    file = make(tmp_path, files=["../key"]) / "pyproject.toml"
    file.with_name("README.md").symlink_to("../key")
    file.write_text(file.read_text().replace('"1.0"', f'"1.0"\n{line}'))
    error = run("tch-xpu", "wheel", file.parent, status=1).stderr
    assert "line 4: " in error and message in error and "t0ken" not in error


def test_the_builds_token_goes_into_no_variant_and_no_archive(tmp_path, new_wheel):
    url = "https://me:t0ken@example.invalid/tch-xpu"
    run("tch-xpu", "new", folder := tmp_path / "my-kernels", "--git", url)
    *_, index = wheel(folder, "--variants")
    assert json.loads(index.read_text())["providers"]["intel"]["requires"] == [
        "tch-xpu @ git+https://example.invalid/tch-xpu"
    ]
    assert "or a token" in python(SDIST, cwd=folder, status=1).stderr


@pytest.mark.parametrize(
    "requires", ["", '"tch-xpu==0.1.*"', '"tch-xpu @ file:///home/me/tch-xpu"']
)
def test_no_installer_is_sent_to_an_index_or_a_folder_for_our_name(tmp_path, requires):
    folder = make(tmp_path, f"[build-system]\nrequires = [{requires}]")
    error = run("tch-xpu", "wheel", folder, "--variants", status=1).stderr
    assert "set `variants.provider`" in error


@pytest.mark.parametrize("is_cache_elsewhere", [False, True])
def test_no_binary_names_a_folder_of_the_builder(tmp_path, is_cache_elsewhere):
    run("tch-xpu", "new", folder := tmp_path / "my-kernels")
    places = [Path.home(), os.environ["TCH_XPU_CACHE"], ROOT, tmp_path]
    # One that stays the same lets later runs find the build.
    moved = {"HOME": f"{places[1]}/another-home"} if is_cache_elsewhere else {}
    with zipfile.ZipFile(*wheel(folder, "--check", env=moved)) as archive:
        for name in archive.namelist():
            contents = archive.read(name)
            found = [place for place in places if f"{place}/".encode() in contents]
            assert not found, name
