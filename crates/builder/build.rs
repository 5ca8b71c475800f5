//! Has cargo notice a new header, which `include_dir!` cannot tell it of.

fn main() {
    println!("cargo:rerun-if-changed=include");
    println!("cargo:rerun-if-changed=emulator");
}
