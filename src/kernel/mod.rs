//! Kernel libraries, and launching their kernels.

pub mod checked;
mod compiled;
#[cfg(feature = "tch")]
mod launch;
mod library;
mod raw;
mod registry;

use std::fmt;
use std::sync::Arc;

use tch_xpu_abi::check::Words;
use tch_xpu_abi::signature::{ParamKind, ScalarType, Signature};

#[cfg(feature = "tch")]
pub use launch::Arg;
pub use library::Library;
pub use raw::RawLaunch;
pub(crate) use {
    compiled::SyclKernel,
    registry::{runtime, runtime_path},
};

use crate::Xpu;
use crate::error::Error;
use crate::sys::call::Call;
use checked::Checker;
use registry::Export;

/// A dispatcher with its signature, ready to launch on one device. From [`Library::kernel`], or
/// from a [`Bundle`](crate::bundle::Bundle).
///
/// [`kernels!`](crate::kernels) wraps these in typed methods. Use one directly when the signature
/// is known only at run time.
#[derive(Clone)]
pub struct Kernel {
    xpu: Xpu,
    signature: Signature,
    #[cfg_attr(not(feature = "tch"), allow(dead_code))]
    export: &'static Export,
    /// The dispatcher: the export itself, unless there is a launcher for it.
    function: usize,
    launcher: Option<Arc<compiled::Launcher>>,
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
            function: export.address,
            launcher: None,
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

    /// The address of its C function, for calling that without the bridge. It is null for a
    /// bundle's kernel, which has none.
    pub fn as_ptr(&self) -> *const std::ffi::c_void {
        match self.launcher {
            Some(_) => std::ptr::null(),
            None => self.function as *const _,
        }
    }

    #[inline]
    fn call(&self, words: &Words) -> Call {
        Call {
            function: self.function,
            context: (self.launcher.as_ref()).map_or(0, |it| Arc::as_ptr(it) as usize),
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
