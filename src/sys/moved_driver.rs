//! Has a program that `tch-xpu dist` gathered find the OpenCL driver for the CPU that came with it.
//!
//! conda's OpenCL loader, ocl-icd, reads its drivers from a folder of the environment that it was
//! installed into, unless [`VARIABLE`] names another. No other loader reads that variable.

use std::env;

const VARIABLE: &str = "OPENCL_VENDOR_PATH";
/// From the folder above the program's. `dist` writes it for that loader alone.
const VENDORS: &str = "lib/tch-xpu-vendors";

/// A program can change its environment safely only while it has one thread.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = register;

extern "C" fn register() {
    let program = env::current_exe().unwrap_or_default();
    let vendors = program.ancestors().nth(2).map(|dir| dir.join(VENDORS));
    if let Some(vendors) = vendors.filter(|dir| dir.is_dir() && env::var_os(VARIABLE).is_none()) {
        // SAFETY: only a gathered program has that folder, and it has not reached `main`.
        unsafe { env::set_var(VARIABLE, vendors) };
    }
}
