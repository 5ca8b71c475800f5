//! Has a checked image watch a launch.

use std::ffi::{CStr, c_char};
use std::mem::transmute;

use tch_xpu_abi::signature::{Access, MAX_STRIDES, ParamKind};

use super::Value;
use super::submit::Watched;
use crate::device::Checks;
use crate::error::{Error, Fault, Result};
use crate::sys::checked::{Begin, End, RawFault, RawStrides, RawTensor, Stride};

/// The checker of a loaded image, as one kernel uses it.
#[derive(Clone, Copy)]
pub(crate) struct Checker {
    begin: Begin,
    end: End,
    /// An image of the first release lacks it.
    stride: Option<Stride>,
    checks: Checks,
    /// The image, for its line tables.
    image: &'static [u8],
}

impl Checker {
    /// For a checked `image` that is loaded, and whose functions `address` finds. `kernels` are the
    /// names by which `TCH_XPU_ALLOW` may know the kernel.
    pub fn of(
        image: &'static [u8],
        address: impl Fn(&str) -> Option<usize>,
        kernels: &[&str],
        mut checks: Checks,
    ) -> Result<Option<Self>> {
        let (Some(begin), Some(end)) = (
            address("tch_xpu_check_begin_v1"),
            address("tch_xpu_check_end_v1"),
        ) else {
            return Ok(None);
        };
        for allowed in kernels
            .iter()
            .filter_map(|name| address(&format!("tch_xpu_allow_{name}")))
        {
            // SAFETY: `TCH_XPU_ALLOW` defines it so, and it returns a string literal.
            let list = unsafe {
                CStr::from_ptr(transmute::<usize, extern "C" fn() -> *const c_char>(
                    allowed,
                )())
            };
            checks = checks.with_list(&list.to_string_lossy())?;
        }
        // SAFETY: check_hooks.hpp defines these names with these types.
        let (begin, end, stride) = unsafe {
            (
                transmute::<usize, Begin>(begin),
                transmute::<usize, End>(end),
                address("tch_xpu_check_strides_v1").map(|it| transmute::<usize, Stride>(it)),
            )
        };
        Ok(Some(Self {
            begin,
            end,
            stride,
            checks,
            image,
        }))
    }
}

impl Watched<'_> {
    /// The memory that the launch may use, and what each part is called.
    fn regions(&self) -> Vec<(&str, RawTensor, RawStrides)> {
        let tensors = || {
            let passed = self.signature.passed().zip(self.values);
            passed.filter_map(|(param, value)| match value {
                Value::Tensor(info) => Some((&*param.name, param.tensor()?, info)),
                _ => None,
            })
        };
        let in_place = tensors().filter_map(|(output, ty, info)| {
            let input =
                tensors().find(|it| Some(it.0) == ty.may_be.as_deref() && info.is_same(it.2))?;
            Some((input.0, output))
        });
        let (inputs, outputs): (Vec<_>, Vec<_>) = in_place.unzip();
        let raw = |address, bytes, element: usize, access| RawTensor {
            address,
            bytes,
            element_bytes: element as u32,
            direction: match access {
                Access::In => 0,
                Access::Out => 1,
                Access::Zeroed | Access::InOut => 2,
            },
        };
        let mut all = Vec::new();
        for (name, ty, info) in tensors().filter(|(name, ..)| !inputs.contains(name)) {
            let (bytes, mut strides) = (info.span(ty).unwrap_or_default(), RawStrides::default());
            if let Some(footprint) = info
                .footprint(ty)
                .filter(|_| ty.strides.is_some() && bytes != 0)
            {
                let dim = |at| footprint.dims.get(at).copied().unwrap_or((1, 0));
                strides.dims =
                    std::array::from_fn::<_, MAX_STRIDES, _>(|at| [dim(at).0, dim(at).1]);
            }
            let access = if outputs.contains(&name) {
                Access::InOut
            } else {
                ty.access
            };
            all.push((
                name,
                raw(info.address, bytes, ty.dtype.size(), access),
                strides,
            ));
        }
        let params = self.signature.params().iter();
        let scratch = params.filter_map(|param| match &param.kind {
            ParamKind::Scratch(ty) => Some((&*param.name, ty)),
            _ => None,
        });
        all.extend(scratch.zip(self.scratch).map(|((name, ty), at)| {
            (
                name,
                raw(at.start, at.len(), ty.dtype.size(), ty.access),
                RawStrides::default(),
            )
        }));
        all
    }

    /// Checks what `launch` submits from this thread.
    ///
    /// # Safety
    /// The values must have passed the kernel's checks. No other work may be using their memory, and
    /// `launch` must not return before its own work is done.
    #[cold]
    pub unsafe fn watch(&self, launch: impl FnOnce() -> Result<()>) -> Result<()> {
        let Self {
            checker, signature, ..
        } = self;
        let (names, tensors, strides): (Vec<_>, Vec<_>, Vec<_>) =
            self.regions().into_iter().collect();
        if strides.iter().any(|it| *it != RawStrides::default()) {
            let old = "this library's checked image knows no strides; build it again";
            let stride = checker.stride.ok_or_else(|| Error::Device(old.into()))?;
            // SAFETY: there is one for each tensor, and `begin` is the next to be called.
            unsafe { stride(strides.as_ptr()) };
        }
        // SAFETY: these describe memory that only this launch uses.
        if unsafe { (checker.begin)(tensors.as_ptr(), tensors.len(), checker.checks.raw()) } == 0 {
            return Err(Error::Device("no memory is left for checked mode".into()));
        }
        let launched = launch();
        let mut raw = RawFault::default();
        // SAFETY: the launch's work is done, and `raw` has the layout of a `Fault`.
        unsafe { (checker.end)(&mut raw) };
        // A dispatcher that failed need not have written its outputs.
        launched?;
        let fault = Fault::from_raw(&raw, signature.name(), &names, checker.image);
        fault.map_or(Ok(()), |fault| Err(Error::Fault(Box::new(fault))))
    }
}

#[cfg(test)]
mod tests;
