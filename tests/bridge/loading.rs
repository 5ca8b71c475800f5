//! Libraries that must be refused, and libraries that must not be confused.

use std::path::{Path, PathBuf};
use std::process::Command;

use tch_xpu::tch::Kind;
use tch_xpu::{Library, Result, Xpu};
use tch_xpu_build::Kernels;
use tch_xpu_build::toolchain::{Ocloc, SyclRuntime};

use crate::support::{
    alone, assert_error, build, described, foreign_twin, library, not_tested, plain, source,
    succeed, values, xpu,
};

fn open(path: impl AsRef<Path>) -> Result<Library> {
    // SAFETY: the tests' own libraries.
    unsafe { Library::open(&xpu(), path) }
}

fn write_value(library: &Library) -> i32 {
    // SAFETY: that of twin.cpp.
    let kernel = unsafe { library.kernel("write_value(out: Out<i32, [1]>, queue)") }.unwrap();
    let mut out = library.xpu().zeros([1], Kind::Int).unwrap();
    kernel.launch(&[(&mut out).into()]).unwrap();
    values(&out)[0]
}

fn twin(value: &str, targets: &[&str]) -> PathBuf {
    let mut kernels = Kernels::new("twin");
    kernels
        .file(source("twin"))
        .define("VALUE", value)
        .targets(targets);
    build(&format!("twin-{value}"), &kernels)
}

/// A library of host code alone, built by the system's compiler.
#[cfg(unix)]
fn host_library(path: &Path, code: &str, flags: &[&str]) {
    let source = path.with_extension("cpp");
    std::fs::write(&source, code).unwrap();
    let mut gxx = Command::new("g++");
    succeed(
        gxx.args(["-shared", "-fPIC", "-o"])
            .arg(path)
            .arg(source)
            .args(flags),
    );
}

#[test]
fn a_missing_file_or_one_that_is_no_library() {
    assert_error(open("no/such/libx.so"), &["no/such/libx.so", "os error"]);
    assert_error(
        open(source("twin")),
        &["twin.cpp", "not an x86-64 shared library"],
    );
    let whole = std::fs::read(library("plain")).unwrap();
    // SAFETY: it is refused.
    let cut = unsafe { Library::from_bytes(&xpu(), "cut", &whole[..whole.len() / 2]) };
    assert_error(cut, &["cut", "truncated"]);
}

#[test]
fn a_missing_symbol_even_if_libc_has_it() {
    let kernels = plain(&xpu());
    for name in ["axpyy", "abort"] {
        // SAFETY: it is refused.
        let kernel = unsafe { kernels.library().kernel(&format!("{name}(queue)")) };
        assert_error(
            kernel,
            &[
                &format!("exported function `{name}`"),
                "axpy, begin_recording",
            ],
        );
    }
}

#[test]
fn a_manifest_that_disagrees() {
    tch_xpu::kernels! {
        unsafe library Stale {
            fn increment(x: InOut<i32, [n], align = 4>, n: i64, by: i32, queue);
        }
    }
    // SAFETY: it is refused.
    let stale = unsafe { Stale::open(&xpu(), library("described")) };
    assert_error(
        stale,
        &[
            "manifest disagrees about `increment`",
            "`n: i64`, found `n: i32`",
        ],
    );
    assert_eq!(described(&xpu()).library().manifest().len(), 8);
    assert!(plain(&xpu()).library().manifest().is_empty());
}

#[test]
fn a_gpu_only_library_on_the_cpu() {
    if Ocloc::find().unwrap().is_none() {
        return not_tested("without ocloc, no GPU-only library can be built");
    }
    // SAFETY: it is refused.
    let library = unsafe { Library::open(&Xpu::cpu().unwrap(), twin("3", &["bmg"])) };
    assert_error(library, &["has code for bmg", "CPU executor"]);
}

#[test]
#[cfg(unix)]
fn a_library_for_another_sycl_runtime_is_refused_before_it_runs() {
    let folder = tempfile::tempdir().unwrap();
    let [runtime, kernels] =
        ["libsycl.so.99", "libkernels.so"].map(|name| folder.path().join(name));
    host_library(&runtime, "", &["-Wl,-soname,libsycl.so.99"]);
    // It would load, and take the process down.
    let code = "#include <cstdlib>\n__attribute__((constructor)) void crash() { std::abort(); }";
    let link = [
        "-Wl,--no-as-needed,-rpath,$ORIGIN",
        runtime.to_str().unwrap(),
    ];
    host_library(&kernels, code, &link);
    assert_error(
        open(&kernels),
        &["needs libsycl 99", "the SYCL runtime is libsycl"],
    );
}

#[test]
#[cfg(unix)]
fn a_library_that_needs_a_newer_runtime_is_refused_with_the_symbol() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("libkernels.so");
    let runtime = SyclRuntime::find().unwrap().file;
    let code = "namespace sycl { void newer(); } extern \"C\" void f(void*) { sycl::newer(); }";
    let link = ["-Wl,--no-as-needed", runtime.path.to_str().unwrap()];
    host_library(&path, code, &link);
    let found = runtime.version.to_string();
    assert_error(open(&path), &["the symbol `_ZN4sycl5newerEv`", &found]);
}

#[test]
#[cfg(unix)]
fn an_unresolved_import_is_an_error_at_load() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("libkernels.so");
    host_library(
        &path,
        "extern \"C\" { void absent(); void f(void*) { absent(); } }",
        &[],
    );
    assert_error(open(&path), &["undefined symbol: absent"]);
}

#[test]
#[cfg(unix)]
fn a_rebuilt_file_gives_the_new_code() {
    let (folder, cpu) = (tempfile::tempdir().unwrap(), Xpu::cpu().unwrap());
    let path = folder.path().join("libkernels.so");
    let libraries = [1, 2].map(|value| {
        let code = format!("extern \"C\" void write_value(int* out, void*) {{ *out = {value}; }}");
        host_library(&path, &code, &[]);
        // SAFETY: the linker replaces the file, and does not overwrite it.
        unsafe { Library::open(&cpu, &path) }.unwrap()
    });
    assert_eq!(libraries.each_ref().map(write_value), [1, 2]);
}

#[test]
fn two_of_our_libraries_with_the_same_names_give_their_own_values() {
    let libraries = ["1", "2"].map(|value| {
        // SAFETY: the tests' own library.
        unsafe { Library::open(&Xpu::cpu().unwrap(), twin(value, &["cpu"])) }.unwrap()
    });
    assert_eq!(libraries.each_ref().map(write_value), [1, 2]);
}

#[test]
#[cfg(unix)]
fn a_kernel_name_that_something_else_has_loaded_is_refused() {
    let [old, new] = [1, 2].map(foreign_twin);
    alone(|| {
        // SAFETY: the tests' own library, which stays loaded as an extension of Python's would.
        std::mem::forget(unsafe { libloading::Library::new(&old) }.unwrap());
        assert_error(open(&new), &["WriteValue", "a library from elsewhere"]);
    });
}

#[test]
#[cfg(unix)]
fn a_second_foreign_library_with_the_same_kernel_name_is_refused() {
    let [one, two] = [1, 2].map(foreign_twin);
    alone(|| {
        let first = open(&one).unwrap();
        assert_eq!(write_value(&first), 1);
        match open(&two) {
            Ok(second) => panic!("it loaded, and wrote {}", write_value(&second)),
            refusal => assert_error(refusal, &["WriteValue", "same name", one.to_str().unwrap()]),
        }
        assert_eq!(write_value(&first), 1);
        assert_eq!(
            write_value(&open(&one).unwrap()),
            1,
            "the same one loads again"
        );
    });
}

#[test]
#[cfg(unix)]
fn a_program_starts_with_no_sycl_runtime_and_gets_an_error() {
    if crate::support::is_child() {
        let x = tch_xpu::tch::Tensor::from(2) * 3;
        assert_eq!(x.int64_value(&[]), 6);
        assert!(tch_xpu::host::runtime().is_err());
        return println!("{}", tch_xpu::Xpu::cpu().unwrap_err());
    }
    let name = format!(
        "libsycl.so.{}",
        tch_xpu::host::runtime().unwrap().version.major
    );
    // The real one is on the run path, so each of these hides it.
    for (is_library, cause) in [(false, "file too short"), (true, "undefined symbol")] {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join(&name);
        match is_library {
            true => host_library(&file, "", &[]),
            false => std::fs::write(&file, "").unwrap(),
        }
        let others = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        let path = [folder.path().to_owned()]
            .into_iter()
            .chain(std::env::split_paths(&others));
        let (stdout, _) = succeed(
            crate::support::child().env("LD_LIBRARY_PATH", std::env::join_paths(path).unwrap()),
        );
        for part in ["wanted the SYCL runtime", &name, cause, "fix: ", "1 passed"] {
            assert!(stdout.contains(part), "wanted {part:?} in: {stdout}");
        }
    }
}
