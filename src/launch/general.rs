//! The further steps of a launch that has dtype parameters, tuned ones, scratch or structs.

use std::ops::Range;

use arrayvec::ArrayVec;
use tch_xpu_abi::signature::{MAX_PARAMS, Param, ParamKind};

use super::check::{self, Mismatch, Words, Work};
use super::frame::Buffer;
use super::submit::{Submission, submit};
use super::{Described, Host, Kernel, Operand, TensorFlags, Value};
use crate::error::Error;

/// After each piece of scratch, so that checked mode sees an overrun.
const GAP: usize = 256;

/// Checks the arguments, and launches.
#[inline(never)]
pub(super) fn launch<'a, H: Host<'a>>(
    host: &H,
    kernel: &Kernel,
    described: &mut Described<'a, H::Tensor>,
) -> Result<(), H::Error> {
    let kernel = kernel.choose(kernel.signature.passed().zip(&described.values))?;
    let variant = match &kernel.tuner {
        Some(tuner) => tuner.choose(host, kernel, described)?,
        None => &[],
    };
    prepare(host, kernel, variant, described, |submission, operands| {
        // SAFETY: the signature was vouched for, and the arguments were checked against it.
        unsafe { submit(host, submission, operands) }
    })
}

/// Checks the arguments for an instance and a variant. If there is work, it gives `call` all that
/// a launch needs, with its scratch.
pub(super) fn prepare<'a, H: Host<'a>>(
    host: &H,
    kernel: &Kernel,
    variant: &[i64],
    described: &mut Described<'a, H::Tensor>,
    call: impl FnOnce(&Submission<'_>, &[Operand<H::Tensor>]) -> Result<(), H::Error>,
) -> Result<(), H::Error> {
    let (signature, device, mut words) = (&kernel.signature, kernel.xpu.placement(), Words::new());
    let work = match variant {
        [] => check::check(
            signature,
            &kernel.plan,
            device,
            &described.values,
            &mut words,
        ),
        _ => check::check_fully(signature, device, &described.values, variant, &mut words),
    };
    if work.map_err(Error::from)? == Work::None {
        return Ok(());
    }
    let params = signature.params().iter().enumerate();
    let pieces = params.filter_map(|(at, param)| match &param.kind {
        ParamKind::Scratch(ty) => Some((at, ty.alignment)),
        _ => None,
    });
    let room = |all: usize, (at, alignment): (usize, usize)| {
        all.saturating_add(words[at] as usize)
            .saturating_add(alignment + GAP)
    };
    let bytes = pieces.clone().fold(0, room).min(isize::MAX as usize);
    let run = |mut free: usize, tensor: Option<H::Tensor>| {
        let mut scratch = ArrayVec::<Range<usize>, MAX_PARAMS>::new();
        for (at, alignment) in pieces.clone() {
            let (start, bytes) = (free.next_multiple_of(alignment), words[at] as usize);
            words[at] = if bytes == 0 { 0 } else { start as u64 };
            scratch.push(start..start + bytes);
            free = start + bytes + GAP;
        }
        described.operands.extend(tensor.map(|tensor| Operand {
            tensor,
            writes: true,
        }));
        with_submission(kernel, &words, described, Some(&scratch), |submission| {
            call(submission, &described.operands)
        })
    };
    match bytes {
        0 => run(0, None),
        _ => host.with_scratch(&kernel.xpu, bytes, run),
    }
}

/// Checked mode watches only a call that was checked, and so has its `scratch`.
pub(super) fn with_submission<T, R>(
    kernel: &Kernel,
    words: &[u64],
    described: &Described<'_, T>,
    scratch: Option<&[Range<usize>]>,
    call: impl FnOnce(&Submission<'_>) -> R,
) -> R {
    let mut buffer;
    let words = match &kernel.frame {
        Some(frame) => {
            buffer = Buffer([0; _]);
            frame.fill(words, &mut buffer)
        }
        None => words,
    };
    let checked = scratch.map(|scratch| (&described.values[..], scratch));
    call(&kernel.submission(words, &described.zeroed, checked))
}

impl Kernel {
    /// The instance for the dtypes of these arguments, if their structs are those of its C++.
    pub(super) fn choose<'a>(
        &self,
        arguments: impl Iterator<Item = (&'a Param, &'a Value<'a>)> + Clone,
    ) -> Result<&Self, Error> {
        let refusal = |param, wanted: String, found: &str| {
            Mismatch::new(wanted, found).of(&self.signature, param)
        };
        let mut index = 0;
        for generic in self.signature.type_params() {
            let mut tensors = arguments.clone().filter_map(|(param, value)| match value {
                Value::Tensor(info) if param.type_param.as_ref() == Some(&generic.name) => {
                    Some((param, info))
                }
                _ => None,
            });
            // One that has no dtype to speak of is refused by any instance.
            let formless = TensorFlags::UNDEFINED | TensorFlags::NOT_STRIDED;
            let choice = tensors
                .find(|(_, info)| !info.flags.intersects(formless))
                .map(|(param, info)| {
                    let at = generic
                        .choices
                        .iter()
                        .position(|dtype| info.dtype == Ok(*dtype));
                    at.ok_or_else(|| {
                        let names: Vec<_> =
                            generic.choices.iter().map(|dtype| dtype.name()).collect();
                        let found = info.dtype.map_or_else(|name| name, |dtype| dtype.name());
                        refusal(param, format!("dtype {}", names.join(" or ")), found)
                    })
                });
            index = index * generic.choices.len() + choice.unwrap_or(Ok(0))?;
        }
        let chosen = self.instances.get(index).unwrap_or(self);
        let structs =
            arguments.filter(|(param, _)| matches!(param.kind, ParamKind::Reference { .. }));
        for ((param, value), (digest, text)) in structs.zip(&chosen.references) {
            if matches!(value, Value::Struct { layout, .. } if layout != digest) {
                let wanted = format!("a struct with the layout of its C++, {text}");
                return Err(refusal(param, wanted, "another").into());
            }
        }
        Ok(chosen)
    }
}
