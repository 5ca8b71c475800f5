//! Compiles the calls into libtorch, and notes which SYCL runtime the extension is linked to.

use std::env;
use std::error::Error;
use std::path::PathBuf;

use tch_xpu_build::{SyclRuntime, portable};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed=cpp");
    println!("cargo:rerun-if-changed=src/direct.rs");
    for name in SyclRuntime::VARIABLES.iter().chain(&["DOCS_RS"]) {
        println!("cargo:rerun-if-env-changed={name}");
    }
    if env::var_os("DOCS_RS").is_some() {
        println!("cargo:rustc-env=SYCL_RUNTIME=");
        return Ok(());
    }
    let runtime = SyclRuntime::find()?.file.version;
    let release = runtime.release.map(|v| format!("{}.{}", v.year, v.update));
    println!(
        "cargo:rustc-env=SYCL_RUNTIME=libsycl={} oneapi={}",
        runtime.major,
        release.unwrap_or_default()
    );
    let mut shim = cxx_build::bridge("src/direct.rs");
    shim.std("c++20").file("cpp/direct.cpp");
    if env::var_os("CARGO_CFG_WINDOWS").is_some() {
        shim.flag("/EHs");
    }
    shim.try_compile("tch_xpu_direct")?;
    if env::var_os("CARGO_CFG_UNIX").is_some() {
        let source = PathBuf::from(env::var("OUT_DIR")?).join("portable.cpp");
        std::fs::write(&source, portable::source())?;
        let objects = cc::Build::new()
            .cpp(true)
            .file(source)
            .try_compile_intermediates()?;
        let objects = objects.iter().map(|path| path.display().to_string());
        for argument in objects
            .chain(portable::link_flags())
            .chain(["-lstdc++".into(), "-lc".into()])
        {
            println!("cargo:rustc-link-arg={argument}");
        }
    }
    Ok(())
}
