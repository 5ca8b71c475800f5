//! Compiles the families whose features are on.

mod families;

fn main() {
    // A dependant's build script finds the public headers in DEP_TCH_XPU_OPS_INCLUDE.
    println!("cargo:include={}/include", env!("CARGO_MANIFEST_DIR"));
    println!("cargo:rerun-if-changed=kernels");
    for name in families::names() {
        if std::env::var_os(format!("CARGO_FEATURE_{}", name.to_uppercase())).is_some() {
            families::kernels(&name).compile();
        }
    }
}
