//! What a device's driver does for a bundle: it links and compiles SPIR-V, and finds kernels.
//!
//! The SYCL runtime's own kernel bundles are not used. Those of oneAPI 2025.3 lose a SYCLBIN's
//! kernels in a link with source, and give no log when a link fails.

use std::ffi::CStr;

use libloading::Library;

/// A driver, with one context and device. Programs and kernels are its handles, and stay for good.
/// An error is a whole message, with the driver's log.
pub trait Driver {
    /// Links SPIR-V modules, at least one, into a program.
    ///
    /// # Safety
    /// They must be valid: a driver need not survive others.
    unsafe fn build(&self, modules: &[Vec<u8>], options: &CStr) -> Result<usize, String>;

    /// Makes a program of machine code.
    ///
    /// # Safety
    /// It must be as a compiler made it.
    unsafe fn load(&self, binary: &[u8]) -> Result<usize, String>;

    /// The machine code of a program.
    ///
    /// # Safety
    /// `program` must come from this driver, here and below.
    unsafe fn binary(&self, program: usize) -> Result<Vec<u8>, String>;

    /// A kernel of a program.
    ///
    /// # Safety
    /// As above.
    unsafe fn kernel(&self, program: usize, symbol: &CStr) -> Result<usize, String>;
}

/// # Safety
/// `F` must be the type of the function `name`.
pub unsafe fn function<F: Copy>(library: &'static Library, name: &str) -> Result<F, String> {
    // SAFETY: the caller's condition, and the library is never unloaded.
    let symbol = unsafe { library.get::<F>(name.as_bytes()) };
    symbol.map(|found| *found).map_err(|e| e.to_string())
}

/// Calls a C function of a library, given its parameters' types. It returns an `i32` unless another
/// type is given, and `?` leaves if there is no such function.
macro_rules! call {
    ($library:expr, $name:ident($($value:expr => $type:ty),* $(,)?)) => {
        call!($library, $name($($value => $type),*) -> i32)
    };
    ($library:expr, $name:ident($($value:expr => $type:ty),* $(,)?) -> $result:ty) => {
        super::driver::function::<unsafe extern "C" fn($($type),*) -> $result>(
            $library,
            stringify!($name),
        )?($($value),*)
    };
}
pub(super) use call;

/// A log as a driver wrote it, to follow a message.
pub fn log_text(mut bytes: Vec<u8>) -> String {
    bytes.retain(|&byte| byte != 0);
    match String::from_utf8_lossy(&bytes).trim() {
        "" => String::new(),
        text => format!("\n{text}"),
    }
}
