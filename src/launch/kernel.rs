//! A kernel that is ready to launch.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use tch_xpu_abi::layout::Layout;
use tch_xpu_abi::signature::{Outputs, ParamKind, Role, Signature};

use super::check::Plan;
use super::compiled::{Launcher, dispatch};
use super::frame::{Frame, is_float};
use super::submit::{Submission, Watched};
use super::tune::Tuner;
use super::{Checker, Value};
use crate::device::Xpu;
use crate::sys::call::Call;

/// Code that a library or a bundle has brought into the process.
pub(crate) struct Export {
    pub address: usize,
    /// See [`Call::executor`].
    executor: usize,
    /// A bit for each XPU device on which it has been launched.
    launched_on: AtomicU64,
}

impl Export {
    pub fn new(address: usize, executor: usize) -> Self {
        let launched_on = AtomicU64::new(0);
        Self {
            address,
            executor,
            launched_on,
        }
    }
}

/// A dispatcher with its signature, ready to launch on one device. From [`Library::kernel`](crate::Library::kernel),
/// or from a [`Bundle`](crate::bundle::Bundle).
///
/// [`kernels!`](crate::kernels) wraps these in typed methods. Use one directly when the signature
/// is known only at run time.
#[derive(Clone)]
pub struct Kernel {
    pub(super) xpu: Xpu,
    pub(super) signature: Signature,
    pub(super) plan: Plan,
    #[cfg_attr(not(feature = "tch"), allow(dead_code))]
    pub(super) outputs: Outputs,
    export: &'static Export,
    /// What submits a bundle's kernel, which has no dispatcher of its own.
    pub(super) launcher: Option<Arc<Launcher>>,
    described: bool,
    float_mask: u64,
    queue_index: usize,
    pub(super) checker: Option<Checker>,
    /// Whether a launch takes the steps of `general.rs`, which the fields below are for.
    pub(super) is_general: bool,
    /// If it has dtype parameters, it is launched only through one of these.
    pub(super) instances: Arc<[Self]>,
    pub(super) frame: Option<Frame>,
    pub(super) tuner: Option<Arc<Tuner>>,
    /// The digest and the text of the layout of each struct that it takes by reference.
    pub(super) references: Vec<(u64, String)>,
    #[cfg_attr(not(feature = "tch"), allow(dead_code))]
    pub(crate) backward: Option<Arc<Backward>>,
}

/// The kernel that computes another's gradients, and what it is passed.
#[cfg_attr(not(feature = "tch"), allow(dead_code))]
pub(crate) struct Backward {
    pub kernel: Kernel,
    pub roles: Vec<Role>,
}

impl Kernel {
    /// `described` says that the dispatcher returns a status.
    pub(crate) fn new(
        xpu: &Xpu,
        signature: Signature,
        export: &'static Export,
        described: bool,
        checker: Option<Checker>,
    ) -> Self {
        let (frame, params) = (Frame::of(&signature), signature.params());
        let own = || {
            let mask = params
                .iter()
                .rfold(0, |mask, it| mask << 1 | u64::from(is_float(it)));
            (
                mask,
                params
                    .iter()
                    .take_while(|it| it.kind != ParamKind::Queue)
                    .count(),
            )
        };
        let (float_mask, queue_index) =
            (frame.as_ref()).map_or_else(own, |it| (it.float_mask, it.queue_index));
        let mut kinds = params.iter().map(|param| &param.kind);
        Self {
            is_general: frame.is_some()
                || kinds
                    .any(|it| matches!(it, ParamKind::Scratch(_) | ParamKind::Reference { .. })),
            instances: Arc::default(),
            frame,
            tuner: None,
            references: Vec::new(),
            backward: None,
            xpu: xpu.clone(),
            plan: Plan::new(signature.params()),
            outputs: signature.outputs(),
            signature,
            export,
            launcher: None,
            described,
            float_mask,
            queue_index,
            checker,
        }
    }

    /// With a kernel for each of [`Signature::instances`].
    pub(crate) fn of_instances(signature: Signature, instances: Vec<Self>) -> Self {
        let first = instances[0].clone();
        match signature.type_params() {
            [] => first,
            _ => Self {
                outputs: signature.outputs(),
                signature,
                is_general: true,
                instances: instances.into(),
                ..first
            },
        }
    }

    /// With the layouts of the structs that its C++ takes by reference.
    pub(crate) fn referring_to<'a>(self, layouts: impl Iterator<Item = &'a str>) -> Self {
        let read = |text: &str| {
            (
                Layout::parse(text).map_or(0, |it| it.digest()),
                text.to_owned(),
            )
        };
        Self {
            references: layouts.map(read).collect(),
            ..self
        }
    }

    /// `build` is the digest of its library's image, by which the choices of its tuner are kept.
    pub(crate) fn tuned(self, build: [u8; 32]) -> Self {
        let tuner = Tuner::new(&self.signature, build).map(Arc::new);
        Self {
            is_general: self.is_general || tuner.is_some(),
            tuner,
            ..self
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
    /// bundle's kernel, which has none, and for one with dtype parameters, which has several.
    pub fn as_ptr(&self) -> *const std::ffi::c_void {
        match self.launcher.is_none() && self.instances.is_empty() {
            true => self.export.address as *const _,
            false => std::ptr::null(),
        }
    }

    /// Checked mode watches the launch only if there are values that passed the checks, with its scratch.
    #[inline]
    pub(super) fn submission<'a>(
        &'a self,
        words: &'a [u64],
        zeroed: &'a [Range<usize>],
        checked: Option<(&'a [Value<'a>], &'a [Range<usize>])>,
    ) -> Submission<'a> {
        let (function, context) = match &self.launcher {
            Some(launcher) => (
                dispatch as *const () as usize,
                Arc::as_ptr(launcher) as usize,
            ),
            None => (self.export.address, 0),
        };
        let watched = self.checker.as_ref().zip(checked);
        Submission {
            xpu: &self.xpu,
            name: self.signature.name(),
            call: Call {
                function,
                context,
                words: words.as_ptr(),
                count: words.len(),
                float_mask: self.float_mask,
                queue_index: self.queue_index,
                returns_message: self.described,
                returns_code: self.signature.returns_status(),
                executor: self.export.executor,
            },
            zeroed,
            launched_on: &self.export.launched_on,
            watched: watched.map(|(checker, (values, scratch))| Watched {
                checker,
                kernel: self,
                values,
                scratch,
            }),
        }
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on {}", self.signature, self.xpu)
    }
}
