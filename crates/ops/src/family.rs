//! The embedded kernel libraries, each loaded for a device at its first use there.

use std::sync::{Mutex, PoisonError};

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

        static LIB: $crate::family::Family<Kernels> = $crate::family::Family::new(Kernels::load);
    };
}
pub(crate) use family;

/// The kernels `K` for each device. Like their library, they stay for good.
pub(crate) struct Family<K: 'static> {
    load: fn(&Xpu) -> Result<K>,
    loaded: Mutex<Vec<(Xpu, &'static K)>>,
}

impl<K> Family<K> {
    pub(crate) const fn new(load: fn(&Xpu) -> Result<K>) -> Self {
        let loaded = Mutex::new(Vec::new());
        Self { load, loaded }
    }

    pub(crate) fn on(&self, xpu: &Xpu) -> Result<&'static K> {
        let mut loaded = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        // Two handles of one device are equal whatever their checks.
        let is_it = |device: &Xpu| device == xpu && device.checks() == xpu.checks();
        if let Some((_, kernels)) = loaded.iter().find(|(device, _)| is_it(device)) {
            return Ok(kernels);
        }
        let kernels = Box::leak(Box::new((self.load)(xpu)?));
        loaded.push((xpu.clone(), kernels));
        Ok(kernels)
    }
}
