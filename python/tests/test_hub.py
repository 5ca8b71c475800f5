"""`--layout hub`, as Hugging Face's `kernels` loads it."""

from pathlib import Path

from support import edit, project, python, run, wheel

SOURCE = Path(__file__).parent / "kernels/edited.cpp"


def test_two_versions_load_side_by_side(tmp_path):
    folder = project(tmp_path / "p", "My.Shift", SOURCE, 'targets = ["spirv", "cpu"]')
    written = wheel(folder, "--layout=hub", "-o", tmp_path / "one")
    names = [path.name.split("-")[3] for path in written]
    assert names[0].startswith("xpu202") and names[1:] == ["cpu"]
    (written[1] / "stale.py").touch()
    assert wheel(folder, "--layout=hub", "-o", tmp_path / "one") == written
    edit(folder, '"1.0"', '"2.1"')
    (folder / SOURCE.name).write_text(SOURCE.read_text().replace("+ 1", "+ 2"))
    wheel(folder, "--layout=hub", "-t", "cpu", "-o", tmp_path / "two")
    script = """
        import kernels, pytest, torch
        from pathlib import Path
        one, two = (kernels.get_local_kernel(Path(name), backend="cpu") for name in ("one", "two"))
        x = torch.arange(3.0)
        both = lambda x: one.shift(x) * two.shift(x)
        for run in both, torch.compile(both, fullgraph=True):
            assert run(x).equal((x + 1) * (x + 2))
        about = [it.metadata for it in kernels.get_loaded_kernels()]
        assert [(str(it.name), it.version) for it in about] == [("my-shift", 1), ("my-shift", 2)]
        (file,) = Path("two").glob("build/*/_kernels.py")
        file.write_text(file.read_text() + "# changed")
        with pytest.raises(RuntimeError, match="do not match the digest"):
            kernels.get_local_kernel(Path("two"), backend="cpu")
    """
    offline = {"HF_HUB_OFFLINE": 1, "HF_HOME": tmp_path / "home"}
    python(script, cwd=tmp_path, alone=True, env=offline)


def test_an_import_by_the_packages_name_is_refused(tmp_path):
    folder = project(tmp_path, "shift", SOURCE, 'targets = ["cpu"]\npython = "src"')
    (folder / "src").mkdir()
    (folder / "src/__init__.py").write_text("from shift._kernels import shift\n")
    assert (
        "use a relative import"
        in run("tch-xpu", "wheel", folder, "--layout=hub", status=1).stderr
    )
