//! Which Intel GPU is which: ids, the machine code each one runs, and the GPUs of this machine.

mod detect;
mod gmdid;
mod known;
mod level_zero;

pub use detect::{Detection, FORCE_GMDID, Gpu, detect, detect_with};
pub use gmdid::{Gmdid, ParseGmdidError};
pub use known::{KNOWN_GPUS, KnownGpu};
pub use level_zero::open_loader;

/// The GPU compiler's options for 128 or 256 registers in each thread. With any other number, it
/// chooses for each kernel.
pub fn register_options(registers: u32) -> &'static str {
    match registers {
        128 => "-ze-intel-128-GRF-per-thread",
        // The first is for ESIMD kernels, the second for plain SYCL ones.
        256 => "-doubleGRF -ze-opt-large-register-file",
        _ => "-ze-intel-enable-auto-large-GRF-mode",
    }
}
