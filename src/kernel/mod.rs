//! Kernel libraries, and launching their kernels.

pub mod checked;
#[cfg(feature = "tch")]
mod launch;
mod library;
mod registry;

use std::fmt;

use tch_xpu_abi::check::{Value, Words, Work};
use tch_xpu_abi::signature::{ParamKind, ScalarType, Signature};

#[cfg(feature = "tch")]
pub use launch::Arg;
pub use library::Library;

use crate::error::{Error, Result};
use crate::sys::call::{Call, run_on_cpu};
use crate::{Placement, Xpu};
use checked::Checker;
use registry::Export;

/// A dispatcher with its signature, ready to launch on one device. From [`Library::kernel`].
///
/// [`kernels!`](crate::kernels) wraps these in typed methods. Use one directly when the signature
/// is known only at run time.
#[derive(Clone)]
pub struct Kernel {
    xpu: Xpu,
    signature: Signature,
    export: &'static Export,
    described: bool,
    float_mask: u64,
    queue_index: usize,
    #[cfg(feature = "tch")]
    passed: launch::Shape,
    checker: Option<Checker>,
}

impl Kernel {
    fn new(xpu: Xpu, signature: Signature, export: &'static Export, described: bool) -> Self {
        let (mut float_mask, mut queue_index) = (0, 0);
        for (index, param) in signature.params().iter().enumerate() {
            match param.kind {
                ParamKind::Queue => queue_index = index,
                // `sycl::half` and `bfloat16` are structs of an integer, and are passed as one.
                ParamKind::Scalar {
                    ty: ScalarType::F32 | ScalarType::F64,
                    ..
                } => {
                    float_mask |= 1 << index;
                }
                _ => {}
            }
        }
        Self {
            #[cfg(feature = "tch")]
            passed: launch::Shape::of(signature.passed()),
            xpu,
            signature,
            export,
            described,
            float_mask,
            queue_index,
            checker: None,
        }
    }

    /// Its signature.
    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    /// The device it runs on.
    pub fn xpu(&self) -> &Xpu {
        &self.xpu
    }

    /// The address of its C function, for calling that without the bridge.
    pub fn as_ptr(&self) -> *const std::ffi::c_void {
        self.export.address as *const _
    }

    /// Checks and launches on the CPU executor, on memory that no tch tensor owns. `values` has one
    /// entry for each of [`Signature::passed`]. It needs no libtorch.
    ///
    /// # Safety
    /// Each tensor in `values` must truly describe memory that stays valid during the call, and
    /// that nothing else accesses meanwhile if the kernel writes it.
    pub unsafe fn launch_raw(&self, values: &[Value<'_>]) -> Result<()> {
        if self.xpu.placement() != Placement::Cpu {
            let found = &self.xpu;
            return Err(Error::Device(format!(
                "a raw launch needs the CPU executor, not {found}"
            )));
        }
        let mut words = Words::new();
        if self.signature.check(Placement::Cpu, values, &mut words)? == Work::None {
            return Ok(());
        }
        // SAFETY: the signature was vouched for, and the caller's memory was checked against it.
        let run = || unsafe { run_on_cpu(&self.call(&words)) }.map_err(|e| self.failure(&e));
        match &self.checker {
            // SAFETY: the caller's condition, and `run_on_cpu` waits.
            Some(checker) => unsafe { checker.watch(self, values, run) },
            None => run(),
        }
    }

    #[inline]
    fn call(&self, words: &Words) -> Call {
        Call {
            function: self.export.address,
            words: words.as_ptr(),
            count: words.len(),
            float_mask: self.float_mask,
            queue_index: self.queue_index,
            returns_status: self.described,
        }
    }

    #[cold]
    fn failure(&self, error: &cxx::Exception) -> Error {
        Error::Kernel {
            kernel: self.signature.name().to_owned(),
            message: error.what().to_owned(),
        }
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {}", self.signature, self.xpu)
    }
}
