//! Whole builds with the stand-in toolchain of `tests/fake`. The tests of the `tch-xpu` command
//! use the real one.

mod cache;
mod cargo;
mod discovery;
mod failures;
mod flags;
mod gpus;
mod intrinsics;
mod no_compiler;
mod options;
mod outputs;
mod runtimes;
mod windows;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tch_xpu_abi::library::LibraryFile;

use crate::env::{Env, Host};
use crate::error::Result;
use crate::kernels::{Built, Kernels};
use crate::pipeline::{self, Use};

/// A made-up machine. Nothing of the real one's environment is in it.
struct Machine {
    _dir: tempfile::TempDir,
    root: PathBuf,
    env: Env,
}

impl Machine {
    /// One with no tools.
    fn bare(host: Host) -> Self {
        let dir = tempfile::Builder::new()
            .prefix("tch xpu é$#")
            .tempdir()
            .unwrap();
        let root = dir.path().to_owned();
        let mut env = Env::empty(host, root.join("project"));
        env.system_root = root.clone();
        env.set("TCH_XPU_CACHE", root.join("cache"));
        let machine = Self {
            _dir: dir,
            root,
            env,
        };
        machine.write("project/a.cpp", "extern \"C\" int a() { return 1; }");
        machine
    }

    /// One with icpx and ocloc on PATH.
    fn new() -> Self {
        let mut machine = Self::bare(Host::Linux);
        machine.install_compiler("tools");
        machine.install("ocloc", "tools/bin/ocloc");
        machine.set("PATH", "tools/bin");
        machine
    }

    /// Sets a variable to a place on this machine.
    fn set(&mut self, name: &str, path: &str) {
        self.env.set(name, self.root.join(path));
    }

    fn place(&self, path: &str) -> PathBuf {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn write(&self, path: &str, text: &str) {
        fs::write(self.place(path), text).unwrap();
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap()
    }

    fn install(&self, fake: &str, path: &str) -> PathBuf {
        let script = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("tests/fake")
            .join(fake);
        std::os::unix::fs::symlink(script, self.place(path)).unwrap();
        self.root.join(path)
    }

    fn install_compiler(&self, root: &str) -> PathBuf {
        let banner = "Intel(R) oneAPI DPC++/C++ Compiler 2025.3.2 (2025.3.2.20260112)";
        self.write(&format!("{root}/banner"), banner);
        self.install_headers(root, 20260112);
        self.install(
            "icpx",
            &format!("{root}/bin/{}", self.env.host.program("icpx")),
        )
    }

    fn install_headers(&self, root: &str, date: u32) {
        let version =
            format!("#define __SYCL_COMPILER_VERSION {date}\n#define __LIBSYCL_MAJOR_VERSION 8\n");
        self.write(&format!("{root}/include/sycl/version.hpp"), &version);
        self.write(&format!("{root}/include/sycl/sycl.hpp"), "");
    }

    fn install_library(&self, path: &str, source: &str) {
        self.write("library.cpp", source);
        let soname = format!("-Wl,-soname,{}", crate::files::name(Path::new(path)));
        let mut compiler = Command::new("g++");
        compiler
            .args(["-shared", "-fPIC", "library.cpp", &soname, "-o"])
            .arg(self.place(path));
        assert!(compiler.current_dir(&self.root).status().unwrap().success());
    }

    fn install_runtime(&self, root: &str, major: u32, release: &str) {
        self.install_runtime_with(root, major, release, "");
    }

    fn install_runtime_with(&self, root: &str, major: u32, release: &str, code: &str) {
        let banner = format!(r#"asm(".ident \"Intel(R) oneAPI DPC++/C++ Compiler {release}\"");"#);
        self.install_library(&format!("{root}/lib/libsycl.so.{major}"), &(banner + code));
        self.write(&format!("{root}/include/sycl/sycl.hpp"), "");
    }

    fn install_libtorch(&self, root: &str, cxx11_abi: bool) {
        let source = format!(
            "#define _GLIBCXX_USE_CXX11_ABI {}\n#include <string>\n\
             namespace c10 {{ struct Error {{ Error(std::string); }}; Error::Error(std::string) {{}} }}",
            u8::from(cxx11_abi),
        );
        self.install_library(&format!("{root}/lib/libc10.so"), &source);
        self.write(&format!("{root}/lib/libtorch_cpu.so"), "");
    }

    fn build(&self, kernels: &Kernels) -> Result<Built> {
        pipeline::build(
            kernels,
            self.env.clone(),
            Path::new("out.so"),
            Use::Anywhere,
        )
    }

    /// Each call of the compiler under `root` since the last look, as its arguments.
    fn take_calls(&self, root: &str) -> Vec<Vec<String>> {
        let log = format!("{root}/calls");
        let calls = self.read(&log);
        self.write(&log, "");
        calls
            .lines()
            .map(|call| call.split('\t').map(str::to_owned).collect())
            .collect()
    }
}

/// A library of `a.cpp`, for SPIR-V alone.
fn kernels() -> Kernels {
    Kernels::new("test")
        .file("a.cpp")
        .targets(["spirv"])
        .clone()
}

fn exports(built: &Built) -> Vec<String> {
    LibraryFile::parse(&fs::read(&built.path).unwrap())
        .unwrap()
        .images[0]
        .exports
        .clone()
}

#[track_caller]
fn assert_has(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in:\n{text}");
    }
}
