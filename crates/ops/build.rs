//! Compiles a library of each folder under `kernels/` whose feature is on.

use std::fs;
use std::path::{Path, PathBuf};

use tch_xpu_build::Kernels;

/// These load 2-D blocks into `dpas` tiles.
const ON_MATRIX_ENGINE: [&str; 3] = ["attention", "gemm", "paged"];

fn main() {
    // A dependant's build script finds the public headers in DEP_TCH_XPU_OPS_INCLUDE.
    println!("cargo:include={}/include", env!("CARGO_MANIFEST_DIR"));
    println!("cargo:rerun-if-changed=kernels");
    let mut names = names();
    names.retain(|name| {
        std::env::var_os(format!("CARGO_FEATURE_{}", name.to_uppercase())).is_some()
    });
    for name in &names {
        kernels(name).compile();
    }
    println!("cargo:rustc-env=FAMILIES={}", names.join(" "));
}

/// The name of every family, which is also that of its folder, its library and its feature.
fn names() -> Vec<String> {
    let folders = entries(Path::new("kernels")).filter(|path| path.is_dir());
    folders
        .filter_map(|folder| Some(folder.file_name()?.to_str()?.to_owned()))
        .collect()
}

/// How the family `name` is built.
fn kernels(name: &str) -> Kernels {
    let sources = entries(&Path::new("kernels").join(name))
        .filter(|path| path.extension().is_some_and(|ending| ending == "cpp"));
    let mut kernels = Kernels::new(name);
    // The wheel holds some of them.
    kernels.files(sources).include("include").portable(true);
    if ON_MATRIX_ENGINE.contains(&name) {
        kernels.needs(["block2d", "dpas16"]);
    }
    kernels
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let mut paths: Vec<PathBuf> = fs::read_dir(folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
        .unwrap_or_else(|error| panic!("cannot list {}: {error}", folder.display()));
    paths.sort();
    paths.into_iter()
}
