//! Has a checked image watch a launch.

mod regions;
#[cfg(test)]
mod tests;

use std::ffi::{CStr, c_char};
use std::mem::transmute;

use tch_xpu_abi::fault::{Launch, Options};

use super::submit::Watched;
use crate::device::Checks;
use crate::error::{Error, FaultKind, Result};
use crate::sys::call::Call;
use crate::sys::checked::{Begin, End, Plan, RawFinding, RawPlan, RawStrides, Stride};

/// The checker of a loaded image, as one kernel uses it.
#[derive(Clone, Copy)]
pub(crate) struct Checker {
    begin: Begin,
    end: End,
    /// Images of earlier releases lack these.
    stride: Option<Stride>,
    plan: Option<Plan>,
    options: Options,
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
        // SAFETY: hooks.hpp defines these names with these types.
        let (begin, end, stride, plan) = unsafe {
            (
                transmute::<usize, Begin>(begin),
                transmute::<usize, End>(end),
                address("tch_xpu_check_strides_v1").map(|it| transmute::<usize, Stride>(it)),
                address("tch_xpu_check_plan_v1").map(|it| transmute::<usize, Plan>(it)),
            )
        };
        Ok(Some(Self {
            begin,
            end,
            stride,
            plan,
            options: checks.options(),
            image,
        }))
    }
}

impl Watched<'_> {
    /// Checks what `launch` submits from this thread. It is given `call` or, since the checker may
    /// work on copies of the tensors, one with their addresses.
    ///
    /// # Safety
    /// The values must have passed the kernel's checks, and be those of `call`. No other work may be
    /// using their memory, and `launch` must not return before its own work is done.
    #[cold]
    pub unsafe fn watch(
        &self,
        call: &Call,
        launch: impl FnOnce(&Call) -> Result<()>,
    ) -> Result<()> {
        let (checker, kernel) = (self.checker, self.kernel.signature.name());
        let regions = self.regions();
        let tensors = Vec::from_iter(regions.iter().map(|it| it.raw));
        let strides = Vec::from_iter(regions.iter().map(|it| it.strides));
        let (options, choice) = checker.options.raw(kernel);
        let mut plan = RawPlan {
            choice,
            // SAFETY: the caller's condition.
            movable: unsafe { self.movable(&regions) },
            must_not_wait: call.returns_message.into(),
            places: std::array::from_fn(|at| tensors.get(at).map_or(0, |it| it.address)),
            findings: std::ptr::null(),
            finding_count: 0,
            groups: 0,
            groups_run: 0,
        };
        let old = |what| {
            Error::Device(format!(
                "this library's checked image knows no {what}; build it again"
            ))
        };
        if checker.plan.is_none() && (choice.seed != 0 || choice.sample != 0) {
            return Err(old("seed or sample"));
        }
        if strides.iter().any(|it| *it != RawStrides::default()) {
            let stride = checker.stride.ok_or_else(|| old("strides"))?;
            // SAFETY: there is one for each tensor, and `begin` is the next to be called.
            unsafe { stride(strides.as_ptr()) };
        }
        let shared = &raw mut plan;
        // SAFETY: the plan lasts until `end`, and these describe memory that only this launch uses.
        let places = unsafe {
            checker.plan.inspect(|give| give(shared));
            if (checker.begin)(tensors.as_ptr(), tensors.len(), options) == 0 {
                return Err(Error::Device("no memory is left for checked mode".into()));
            }
            (*shared).places
        };
        // SAFETY: a call has so many words.
        let mut words = unsafe { std::slice::from_raw_parts(call.words, call.count) }.to_vec();
        for (region, place) in regions
            .iter()
            .zip(places)
            .filter(|(it, place)| it.raw.address != *place)
        {
            for &param in &region.params {
                words[self
                    .kernel
                    .frame
                    .as_ref()
                    .map_or(param, |it| it.word_of(param))] = place as u64;
            }
        }
        let launched = launch(&Call {
            words: words.as_ptr(),
            ..*call
        });
        let mut first = RawFinding::default();
        // SAFETY: the launch's work is done. The findings last until this thread's next check.
        let mut findings = unsafe {
            (checker.end)(&mut first.first);
            Vec::from_iter((0..(*shared).finding_count).map(|at| *(*shared).findings.add(at)))
        };
        if checker.plan.is_none() && first.first.kind != 0 {
            first.is_last = (first.first.kind != FaultKind::Unwritten as u32).into();
            findings.push(first);
        }
        // A dispatcher that failed need not have written its outputs.
        findings.retain(|it| launched.is_ok() || it.first.kind != FaultKind::Unwritten as u32);
        let launch = Launch {
            kernel,
            tensors: &Vec::from_iter(regions.into_iter().map(|it| it.tensor)),
            image: checker.image,
            options: checker.options,
        };
        if let Some(fault) = launch.faults(&findings).map_err(Error::Device)? {
            return Err(Error::Fault(Box::new(fault)));
        }
        launched?;
        match (plan.groups, plan.groups_run) {
            (groups, groups_run) if groups_run < groups => Err(Error::Sampled {
                kernel: kernel.to_owned(),
                groups,
                groups_run,
            }),
            _ => Ok(()),
        }
    }
}
