"""The SYCL runtime is vetted before the extension is loaded."""

import ctypes
import importlib.util
import types
from pathlib import Path

import pytest
import tch_xpu
from support import own_stack, python, run


@pytest.fixture
def loader():
    """A copy of the module, with nothing cached."""
    spec = importlib.util.find_spec("tch_xpu._runtime.loader")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def test_another_runtime_in_the_process_is_refused(described_path, tmp_path):
    (tmp_path / "empty.c").write_text("")
    run("gcc", "-shared", tmp_path / "empty.c", "-o", tmp_path / "libsycl.so.99")
    script = """
        import ctypes, sys, tch_xpu
        ctypes.CDLL(sys.argv[1])
        try:
            tch_xpu.Library(sys.argv[2])
        except ImportError as error:
            print(error)
        assert "tch_xpu._runtime._native" not in sys.modules
    """
    message = python(script, tmp_path / "libsycl.so.99", described_path).stdout
    assert "wanted the SYCL runtime " in message
    assert f"libsycl {own_stack().major} (oneAPI 202" in message
    assert "found libsycl 99 in this process" in message and "fix: " in message


def test_a_missing_runtime_names_the_package_to_install(loader, monkeypatch):
    monkeypatch.setattr(loader, "_loaded_runtimes", dict)
    with pytest.raises(
        tch_xpu.LoadError, match=r"(?s)found (only|none).*-rt==2031.2.\*"
    ):
        loader._provide_runtime([loader._Build(77, "2031.2", Path())])


def test_the_load_order_of_windows_in_simulation(loader, monkeypatch):
    steps = []
    native = types.SimpleNamespace(
        attach=lambda host: host.calls_directly, wait_for_launches=lambda: None
    )
    builds = [loader._Build(8, "", "for 8")]
    monkeypatch.setattr(loader, "_builds", lambda: builds)
    monkeypatch.setattr(loader, "_WINDOWS", True)
    monkeypatch.setattr(loader, "_is_dll_loaded", lambda name: name == "sycl8.dll")
    monkeypatch.setattr(loader, "_add_dll_directory", steps.append)
    monkeypatch.setattr(
        loader, "import_as", lambda _, path: steps.append(path) or native
    )
    importlib.import_module("torch")
    monkeypatch.setattr(ctypes, "CDLL", steps.append)
    loader.extension(Path("/package/kernels.dll"))
    assert steps == ["/package", "/package/kernels.dll", "for 8"]

    monkeypatch.setattr(loader, "_is_dll_loaded", lambda name: name == "sycl9.dll")
    with pytest.raises(tch_xpu.LoadError, match=r"found libsycl 9 .*\(sycl9.dll\)"):
        loader.extension(Path("/other/kernels.dll"))
    assert len(steps) == 3

    builds.append(loader._Build(9, "", "for 9"))
    loader.extension(Path("/both/kernels.dll"))
    assert steps[3:] == ["/both", "for 9"]
