//! Compiles the families whose features are on.

mod families;

fn main() {
    // A dependant's build script finds the public headers in DEP_TCH_XPU_OPS_INCLUDE.
    println!("cargo:include={}/include", env!("CARGO_MANIFEST_DIR"));
    println!("cargo:rerun-if-changed=kernels");
    let mut names = families::names();
    names.retain(|name| {
        std::env::var_os(format!("CARGO_FEATURE_{}", name.to_uppercase())).is_some()
    });
    for name in &names {
        families::kernels(name).compile();
    }
    println!("cargo:rustc-env=FAMILIES={}", names.join(" "));
}
