"""The setting `crate`. test_ops_wheel.py has one that links PyTorch."""

import pytest
from support import AXPY, KERNELS, edit, project, python, run, unpack, wheel

MANIFEST = """[package]
name = "answers"
version = "1.0.0"
edition = "2024"

[lib]
name = "_rust"
crate-type = ["cdylib"]

[workspace]
"""
# With no PyO3, which would take a minute to compile. The array is a PyModuleDef.
SOURCE = """use std::ffi::{c_char, CString};
unsafe extern "C" {
    fn PyModule_Create2(definition: *mut [usize; 13], version: i32) -> usize;
    fn PyModule_AddStringConstant(module: usize, name: *const c_char, text: *const c_char) -> i32;
}
#[unsafe(no_mangle)]
unsafe extern "C" fn PyInit__rust() -> usize {
    let definition = Box::leak(Box::new([0; 13]));
    (definition[0], definition[5], definition[7]) = (1, c"_rust".as_ptr() as usize, usize::MAX);
    let targets = CString::new(env!("TCH_XPU_TARGETS")).unwrap();
    unsafe {
        let module = PyModule_Create2(definition, 3);
        PyModule_AddStringConstant(module, c"TARGETS".as_ptr(), targets.as_ptr());
        module
    }
}
"""
SETTINGS = f"""crate = "mon rust"
python = "src"
targets = ["cpu"]
signatures = ["{AXPY}"]"""
OWN_TARGET = {"CARGO_TARGET_DIR": None}


@pytest.fixture
def folder(tmp_path):
    folder = project(tmp_path / "l'été", "answers", KERNELS / "plain.cpp", SETTINGS)
    for name, text in {
        "mon rust/Cargo.toml": MANIFEST,
        "mon rust/src/lib.rs": SOURCE,
        "mon rust/LICENSE": "The terms of the answers.",
        "src/__init__.py": "from ._kernels import *\nfrom ._rust import TARGETS\n",
    }.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


@pytest.mark.parametrize("layout", ["wheel", "editable"])
def test_the_package_has_its_module(folder, tmp_path, layout):
    (built,) = wheel(folder, "--layout", layout, env=OWN_TARGET)
    assert "manylinux_2_28" in built.name
    site = unpack(built, tmp_path / "site")
    for program in site.glob("answers/_tch_xpu/tch-xpu"):
        program.chmod(0o755)
    script = "import answers; print(answers.TARGETS, answers.axpy.__name__)"
    assert python(script, cwd=site, alone=True).stdout == "cpu axpy\n"
    (licences,) = site.glob("*.dist-info/licenses/crate/LICENSES.txt")
    assert "The terms of the answers." in licences.read_text()


def test_a_binary_that_names_a_folder_of_the_builder_gets_a_warning(folder):
    source = folder / "mon rust/src/lib.rs"
    source.write_text(SOURCE.replace("TCH_XPU_TARGETS", "CARGO_MANIFEST_PATH"))
    done = run("tch-xpu", "wheel", folder, env=OWN_TARGET)
    assert f"warning: the crate's binary names {folder / 'mon rust'}," in done.stderr


@pytest.mark.parametrize(
    "file, old, new, message",
    [
        (
            "Cargo.toml",
            '"cdylib"',
            '"rlib"',
            "wanted the crate-type cdylib, found rlib",
        ),
        ("Cargo.toml", '"_rust"', '"other"', "found no function PyInit_other"),
        ("Cargo.toml", "[lib]", "[lib", "cargo failed; see above"),
        ("src/lib.rs", "usize::MAX", "lost", "cannot find value `lost`"),
    ],
)
def test_a_mistake_in_it_is_reported(folder, file, old, new, message):
    path = folder / "mon rust" / file
    path.write_text(path.read_text().replace(old, new))
    error = run("tch-xpu", "wheel", folder, env=OWN_TARGET, status=1).stderr
    assert "pyproject.toml, line 7: " in error and message in error
    assert not (folder / "dist").exists()


@pytest.mark.parametrize(
    "name, message", [("src", "no Cargo.toml in src"), ("lost", "no folder lost")]
)
def test_a_folder_that_is_no_crate_is_reported(folder, name, message):
    edit(folder, "mon rust", name)
    error = run("tch-xpu", "wheel", folder, status=1).stderr
    assert "pyproject.toml, line 7: " in error and message in error
