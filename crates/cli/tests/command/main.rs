//! Runs the `tch-xpu` command as a user does, with the real toolchain.
#![cfg(unix)]

mod build;
mod damaged;
mod devices;
mod dist;
mod doctor;
mod edits;
mod gpu_image;
mod inspect;
mod new;
mod setup;
mod syclbin;
mod tch;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use serde_json::Value;
use tch_xpu_build::toolchain::Ocloc;
use tch_xpu_testing_process as process;

/// What a run printed.
struct Run {
    out: String,
    err: String,
}

impl Run {
    fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap()
    }
}

fn tch_xpu(subcommand: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tch-xpu"));
    command
        .arg(subcommand)
        .current_dir(env!("CARGO_MANIFEST_DIR"));
    command.env_remove(tch_xpu_abi::gpu::FORCE_GMDID);
    command
}

/// Runs a command that must exit with `code`.
#[track_caller]
fn exits(code: i32, command: &mut Command) -> Run {
    let output = command.output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    assert_eq!(output.status.code(), Some(code), "{out}{err}");
    Run { out, err }
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in:\n{text}");
    }
}

fn folder() -> tempfile::TempDir {
    tempfile::Builder::new()
        .prefix("tch xpu é")
        .tempdir()
        .unwrap()
}

/// A shared library that g++ makes of `source`.
fn host_library(path: &Path, source: &str) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    let file = path.with_extension("cpp");
    std::fs::write(&file, source).unwrap();
    exits(
        0,
        Command::new("g++")
            .args(["-shared", "-fPIC", "-o"])
            .arg(path)
            .arg(file),
    );
}

/// As much of a libtorch as the command reads.
fn fake_libtorch(root: &Path) {
    let error = "#include <string>\nnamespace c10 { struct Error { Error(std::string); }; Error::Error(std::string) {} }";
    host_library(&root.join("lib/libc10.so"), error);
    std::fs::write(root.join("lib/libtorch_cpu.so"), "").unwrap();
}

/// ocloc; or a loud note, past the harness's capture, that a test did not run. Fatal in CI.
fn ocloc() -> Option<Ocloc> {
    let ocloc = Ocloc::find().unwrap();
    if ocloc.is_none() {
        process::not_tested("there is no ocloc");
    }
    ocloc
}

/// `kernels/figures.cpp` built for two GPUs, and what the build printed.
fn figures() -> Option<&'static (PathBuf, String)> {
    static BUILT: OnceLock<(PathBuf, String)> = OnceLock::new();
    ocloc()?;
    Some(BUILT.get_or_init(|| build_figures("libfigures.so", " BMG, ptl-h ", "256")))
}

fn build_figures(name: &str, targets: &str, grf: &str) -> (PathBuf, String) {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let arguments = [
        "tests/kernels/figures.cpp",
        "--target",
        targets,
        "--grf",
        grf,
        "-o",
    ];
    let run = exits(0, tch_xpu("build").args(arguments).arg(&path));
    assert_eq!(run.out, "");
    (path, run.err)
}
