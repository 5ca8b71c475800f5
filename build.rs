//! Compiles the C++ shim with the host compiler, against libtorch and the SYCL runtime.

#[path = "cpp/stubs.rs"]
mod stubs;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

use tch_xpu_build::SyclRuntime;
use tch_xpu_build::toolchain::Libtorch;

fn main() -> ExitCode {
    match build() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn build() -> Result<(), Box<dyn Error>> {
    println!("cargo:rustc-check-cfg=cfg(libtorch_xpu)");
    println!("cargo:rerun-if-changed=cpp");
    if variable("DOCS_RS").is_some() {
        return Ok(());
    }
    let windows = env::var_os("CARGO_CFG_WINDOWS").is_some();
    for name in SyclRuntime::VARIABLES {
        println!("cargo:rerun-if-env-changed={name}");
    }
    let sycl = SyclRuntime::find()?;
    let mut includes = sycl.include_dirs.clone();
    let mut lib_dirs = vec![sycl.lib_dir.clone()];
    let mut bridges = vec!["src/sys/bundle.rs", "src/sys/call.rs", "src/sys/sycl.rs"];
    let mut sources = vec!["bundle", "call", "errors", "imports", "interrupt", "sycl"];

    let with_torch = env::var_os("CARGO_FEATURE_TCH").is_some();
    if with_torch {
        let lib = libtorch_lib_dir()?;
        let root = variable("LIBTORCH_INCLUDE").or_else(|| lib.parent().map(Path::to_owned));
        includes.extend(root.map(|root| root.join("include")));
        if ["libtorch_xpu.so", "torch_xpu.dll"]
            .iter()
            .any(|name| lib.join(name).exists())
        {
            // Lets the tests that need an XPU device run by default.
            println!("cargo:rustc-cfg=libtorch_xpu");
        }
        lib_dirs.push(lib);
        bridges.extend(["src/sys/autograd.rs", "src/sys/torch.rs"]);
        sources.extend([
            "graph",
            "torch_autograd",
            "torch_backend",
            "torch_filter",
            "torch_graph",
            "torch_memory",
            "torch_stream",
            "torch_tensor",
        ]);
    }
    lib_dirs.dedup();

    let mut shim = cxx_build::bridges(&bridges);
    shim.std("c++20")
        .define("SYCL_DISABLE_FSYCL_SYCLHPP_WARNING", None);
    shim.files(sources.iter().map(|name| format!("cpp/{name}.cpp")));
    if with_torch {
        shim.define("TCH_XPU_TORCH", None)
            .define("GLOG_USE_GLOG_EXPORT", None);
    }
    if windows {
        // Without /EHc, MSVC lets exceptions out of `extern "C"` functions.
        shim.includes(&includes)
            .flag("/EHs")
            .flag("/Zc:__cplusplus")
            .define("NOMINMAX", None);
    } else {
        // A wheel holds the shim, whose assertions are not to name the builder's folders.
        let own = [env::var_os("CARGO_MANIFEST_DIR"), env::var_os("OUT_DIR")]
            .into_iter()
            .flatten();
        for dir in own.map(PathBuf::from).chain(includes.iter().cloned()) {
            shim.flag(format!("-fmacro-prefix-map={}=.", dir.display()));
        }
        // `-isystem /usr/include` would break the C++ library's `#include_next`.
        for dir in includes
            .iter()
            .filter(|dir| *dir != Path::new("/usr/include"))
        {
            shim.flag("-isystem").flag(dir);
        }
    }
    // A runtime that comes without a compiler may have no plain libsycl.so.
    let soname = format!("libsycl.so.{}", sycl.file.version.major);
    // A host of another kind, such as Python, brings the runtime before it loads this crate.
    let is_optional = with_torch && !windows;
    if is_optional {
        shim.define("TCH_XPU_SYCL_SONAME", &*format!("{soname:?}"));
    }
    shim.try_compile("tch_xpu_shim")?;
    if is_optional {
        let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
        let (shim, source) = (
            fs::read(out.join("libtch_xpu_shim.a"))?,
            out.join("stubs.s"),
        );
        fs::write(
            &source,
            stubs::assembly(&shim, &fs::read(&sycl.file.path)?)?,
        )?;
        cc::Build::new().file(source).try_compile("tch_xpu_stubs")?;
    }
    for bridge in bridges {
        println!("cargo:rerun-if-changed={bridge}");
    }

    println!("cargo:rustc-link-search=native={}", sycl.lib_dir.display());
    if windows {
        println!("cargo:rustc-link-lib=dylib=sycl");
    } else {
        // With the stubs, the linker keeps this only for a program that has SYCL code of its own.
        println!("cargo:rustc-link-lib=dylib:+verbatim={soname}");
    }
    // Link arguments do not reach a dependant, so `Kernels::compile` repeats these there.
    println!("cargo:rpath={}", env::join_paths(&lib_dirs)?.display());
    for dir in lib_dirs.iter().filter(|_| !windows) {
        println!("cargo:rustc-link-arg=-Wl,-rpath,{}", dir.display());
    }
    Ok(())
}

/// The folder of the libtorch that tch links. torch-sys reports it everywhere but on Windows.
fn libtorch_lib_dir() -> Result<PathBuf, tch_xpu_build::Error> {
    variable("DEP_TCH_LIBTORCH_LIB").map_or_else(|| Ok(Libtorch::find()?.lib_dir), Ok)
}

fn variable(name: &str) -> Option<PathBuf> {
    println!("cargo:rerun-if-env-changed={name}");
    env::var_os(name).map(PathBuf::from)
}
