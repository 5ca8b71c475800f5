//! The embedded kernel libraries, each loaded for a device at its first use there.

use tch_xpu::{Result, Xpu};

/// Declares `LIB`: these kernels of the library that the build script made of `kernels/<name>`. Each
/// signature is written once, beside its code.
macro_rules! family {
    ($name:literal: $($kernel:ident),*) => {
        // Each signature in the crate's sources is true of the dispatcher that it describes.
        tch_xpu::kernels! {
            #[library = $name]
            unsafe library Kernels { $(fn $kernel;)* }
        }

        static LIB: $crate::family::Family<Kernels> = $crate::family::Family(Kernels::load_static);
    };
}
pub(crate) use family;

/// The way to the kernels `K` of a device.
pub(crate) struct Family<K: 'static>(pub fn(&Xpu) -> Result<&'static K>);

impl<K> Family<K> {
    pub(crate) fn on(&self, xpu: &Xpu) -> Result<&'static K> {
        self.0(xpu)
    }
}
