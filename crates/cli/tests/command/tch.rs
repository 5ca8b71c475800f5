//! Which tch `new` and `doctor` choose. Each `torch-sys` names its PyTorch in its `build.rs`.

use std::fs;

use tch_xpu_build::toolchain::{Installation, Part};

use super::*;

/// A Python environment with a made-up PyTorch.
struct Environment(tempfile::TempDir);

impl Environment {
    fn new() -> Self {
        let dir = folder();
        let torch = dir.path().join("torch");
        fake_libtorch(&torch);
        fs::write(torch.join("__init__.py"), "").unwrap();
        Self(dir)
    }

    fn command(&self, subcommand: &str, version: &str) -> Command {
        let text = format!("__version__ = '{version}'\r\n");
        fs::write(self.0.path().join("torch/version.py"), text).unwrap();
        let mut command = tch_xpu(subcommand);
        for name in ["LIBTORCH", "LIBTORCH_LIB", "LIBTORCH_BYPASS_VERSION_CHECK"] {
            command.env_remove(name);
        }
        command.env("PYTHONPATH", self.0.path());
        command.env("LIBTORCH_USE_PYTORCH", "1");
        command
    }
}

/// Runs `new`, and returns the crate's tch, its `.cargo/config.toml` and the warnings.
fn new_crate(command: &mut Command) -> (String, toml::Table, String) {
    let dir = folder();
    let run = exits(0, command.arg(dir.path()).args(["--name", "a"]));
    let read = |name| {
        let text = fs::read_to_string(dir.path().join(name)).unwrap_or_default();
        text.parse::<toml::Table>().unwrap()
    };
    let tch = &read("Cargo.toml")["dependencies"]["tch"];
    let tch = tch.as_str().unwrap().to_owned();
    (tch, read(".cargo/config.toml"), run.err)
}

#[test]
fn new_sets_up_what_doctor_prints() {
    const BYPASS: &str = "LIBTORCH_BYPASS_VERSION_CHECK";
    let python = Environment::new();
    for (version, tch, variables) in [
        ("2.9.1+xpu", "0.22", &[BYPASS][..]),
        ("2.10.0+xpu", "0.23", &[]),
        ("2.12.0", "0.24", &[BYPASS]),
        ("2.14.1+xpu", "0.26", &["HOST_CXXFLAGS", BYPASS]),
        ("2.16.0+xpu", "0.28", &[]),
        ("2.16.0a0+git1234", "0.28", &[BYPASS]),
    ] {
        let (pinned, config, warnings) = new_crate(&mut python.command("new", version));
        assert_eq!((&*pinned, &*warnings), (tch, ""), "{version}");
        let set = config
            .values()
            .flat_map(|env| env.as_table().unwrap().keys());
        assert_eq!(Vec::from_iter(set), variables, "{version}");

        let out = python.command("doctor", version).output().unwrap().stdout;
        let out = String::from_utf8(out).unwrap();
        assert_has(&out, &[&format!("(tch {tch})")]);
        let lines = out.lines().skip_while(|line| line.trim() != "[env]");
        let printed: Vec<_> = lines.take_while(|line| line.starts_with(' ')).collect();
        assert_eq!(printed.join("\n").parse(), Ok(config), "{out}");
    }
}

#[test]
fn a_pytorch_that_no_tch_serves_is_told_the_nearest_that_has_one() {
    let python = Environment::new();
    for (version, torch, tch) in [("2.8.0", "2.9.0", "0.22"), ("3.1.0", "2.16.0", "0.28")] {
        let out = python.command("doctor", version).output().unwrap().stdout;
        let fix = format!("install PyTorch {torch} and depend on tch = \"{tch}\"");
        assert_has(&String::from_utf8(out).unwrap(), &[&fix]);
        let (pinned, _, warnings) = new_crate(&mut python.command("new", version));
        assert_eq!(pinned, tch);
        assert_has(&warnings, &[&format!("needs PyTorch {torch}")]);
    }
}

#[test]
fn new_finds_pytorch_also_by_folder_or_with_no_variable() {
    let python = Environment::new();
    let new = || {
        let mut command = python.command("new", "2.13.1");
        command.env_remove("LIBTORCH_USE_PYTORCH");
        command
    };
    let (tch, _, warnings) = new_crate(new().env("TCH_XPU_CACHE", python.0.path()));
    assert_eq!(tch, "0.26");
    assert_has(&warnings, &["LIBTORCH_USE_PYTORCH=1"]);

    // tch compares the version of a folder only if that has this file, as libtorch's archive does.
    let torch = python.0.path().join("torch");
    assert!(new_crate(new().env("LIBTORCH", &torch)).1.is_empty());
    fs::write(torch.join("build-version"), "2.13.1+cpu\n").unwrap();
    assert!(
        new_crate(new().env("LIBTORCH", &torch))
            .1
            .contains_key("env")
    );
}

#[test]
fn the_libtorch_of_setup_yields_to_pythons_only_if_that_has_xpu() {
    if !Installation::of(Part::Environment).unwrap().is_complete() {
        return process::not_tested("neither ./x nor setup has installed a toolchain");
    }
    let python = Environment::new();
    let mut new = python.command("new", "2.13.0");
    let (tch, config, _) = new_crate(new.env_remove("LIBTORCH_USE_PYTORCH"));
    assert!(tch == "0.23" && config["env"].get("LIBTORCH").is_some());

    fs::write(python.0.path().join("torch/lib/libtorch_xpu.so"), "").unwrap();
    let mut new = python.command("new", "2.13.0");
    let (tch, config, _) = new_crate(new.env_remove("LIBTORCH_USE_PYTORCH"));
    assert!(tch == "0.26" && config.is_empty());
}
