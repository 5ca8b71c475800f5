//! The one checking path between a caller's arguments and a kernel's C parameters.
//!
//! It knows tensors only as [`TensorInfo`], so every host shares it. A call that passes
//! allocates nothing.

mod extents;
mod footprint;
mod mismatch;
#[cfg(feature = "tch")]
mod outputs;
mod overlap;
mod quick;
mod scalar;
mod tensor;
#[cfg(test)]
mod tests;
mod variants;

use arrayvec::ArrayVec;
use tch_xpu_abi::signature::{Bindings, Literal, MAX_PARAMS, Param, ParamKind, Signature};

#[cfg(feature = "tch")]
pub(crate) use outputs::{Output, outputs};
pub use tensor::{TensorFlags, TensorInfo};
pub(super) use {footprint::Footprint, mismatch::Mismatch, quick::Plan, variants::fitting};

use crate::device::Placement;
use crate::error::ArgumentError;
use extents::Untaken;
use tensor::Present;

/// One argument of a call.
#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    /// A tensor.
    Tensor(TensorInfo<'a>),
    /// No tensor for an `Option` parameter, or a scalar's default.
    Absent,
    /// An integer, for an integer or a float parameter.
    Int(i128),
    /// A float, which is rounded to the parameter's type.
    Float(f64),
    /// A `bool`.
    Bool(bool),
    /// A struct by reference.
    Struct {
        /// Where it is, in the host's memory.
        address: usize,
        /// The digest of its layout.
        layout: u64,
    },
}

impl Value<'_> {
    /// The default of `param`, if it is absent and there is one.
    #[inline]
    pub(crate) fn or_default(&self, param: &Param) -> Self {
        match (self, param.default) {
            (Self::Absent, Some(Literal::Int(value))) => Self::Int(value),
            (Self::Absent, Some(Literal::Float(value))) => Self::Float(value),
            (Self::Absent, Some(Literal::Bool(value))) => Self::Bool(value),
            _ => *self,
        }
    }

    fn describe(&self) -> String {
        match self {
            Self::Tensor(_) => "a tensor".to_owned(),
            Self::Absent => "none".to_owned(),
            Self::Struct { .. } => "a struct".to_owned(),
            Self::Int(value) => value.to_string(),
            Self::Float(value) => format!("{value:?}"),
            Self::Bool(value) => value.to_string(),
        }
    }
}

/// The bits of each C parameter in order, extended to 64. The queue's place holds 0, and that of
/// scratch its size in bytes.
pub type Words = ArrayVec<u64, MAX_PARAMS>;

/// Whether a call that passed its checks has anything to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    /// The kernel must be called.
    Some,
    /// It has outputs and all of them are empty, so the kernel is not called.
    None,
}

/// Checks `values`, one for each of [`Signature::passed`], for a kernel whose tensors live at
/// `device`. Derives the remaining scalars, and sets `words` to the C arguments.
#[inline]
pub fn check(
    signature: &Signature,
    plan: &Plan,
    device: Placement,
    values: &[Value<'_>],
    words: &mut Words,
) -> Result<Work, Box<ArgumentError>> {
    match plan.accept(signature, device, values, words) {
        Some(work) => Ok(work),
        None => check_fully(signature, device, values, &[], words),
    }
}

/// Like [`check`], with a value for each tuned parameter.
pub fn check_fully(
    signature: &Signature,
    device: Placement,
    values: &[Value<'_>],
    variant: &[i64],
    words: &mut Words,
) -> Result<Work, Box<ArgumentError>> {
    // A condition on a stride that is never taken holds if either value meets it.
    let mut attempt = |untaken| check_with(signature, device, values, variant, untaken, words);
    attempt(Untaken::Dense).or_else(|refusal| attempt(Untaken::AsFound).map_err(|_| refusal))
}

/// What the arguments that have been checked so far hold.
#[derive(Default)]
struct Taken<'a> {
    tensors: ArrayVec<Present<'a>, MAX_PARAMS>,
    bindings: Bindings,
}

impl<'a> Taken<'a> {
    /// Checks one argument alone, and gives its bits.
    fn take(
        &mut self,
        signature: &Signature,
        device: Placement,
        param: &'a Param,
        value: &'a Value<'a>,
    ) -> Result<u64, Box<ArgumentError>> {
        let refusal = |mismatch: Mismatch| mismatch.of(signature, param);
        if let (ParamKind::Tensor(ty), Value::Tensor(info)) = (&param.kind, value) {
            self.tensors
                .push(Present::check(param, ty, info, device).map_err(refusal)?);
        }
        let word = encode(param, value).map_err(refusal)?;
        if let ParamKind::Scalar {
            slot: Some(slot), ..
        } = param.kind
            && let Value::Int(value) = value.or_default(param)
        {
            let tensors = signature.params().iter().filter_map(Param::tensor);
            // Beyond i64 it stays unbound, and its condition reports an overflow.
            if let Ok(value) = i64::try_from(value) {
                self.bindings.bind(slot, value);
            } else if tensors
                .flat_map(|ty| ty.expressions())
                .any(|it| it.slots().contains(&slot))
            {
                return Err(refusal(Mismatch::new("an extent below 2^63", value)));
            }
        }
        Ok(word)
    }

    /// Gives each name its value, and checks the tensors' shapes.
    fn settle(
        &mut self,
        signature: &Signature,
        untaken: Untaken,
    ) -> Result<(), Box<ArgumentError>> {
        extents::bind_and_check(signature, &self.tensors, untaken, &mut self.bindings)?;
        extents::zero_the_rest(signature, &mut self.bindings);
        Ok(())
    }
}

fn check_with(
    signature: &Signature,
    device: Placement,
    values: &[Value<'_>],
    variant: &[i64],
    untaken: Untaken,
    words: &mut Words,
) -> Result<Work, Box<ArgumentError>> {
    words.clear();
    let mut taken = Taken::default();
    variants::bind(signature, variant, &mut taken.bindings);
    let (mut values, mut variant) = (values.iter(), variant.iter());
    for param in signature.params() {
        words.push(match param.is_passed().then(|| values.next()).flatten() {
            Some(value) => taken.take(signature, device, param, value)?,
            None if matches!(param.kind, ParamKind::Tuned { .. }) => {
                variant.next().map_or(0, |&value| value as u64)
            }
            None => 0,
        });
    }

    taken.settle(signature, untaken)?;
    let Taken { tensors, bindings } = &taken;
    for (param, word) in signature.params().iter().zip(words.iter_mut()) {
        if let ParamKind::Derived { ty, slot } = param.kind {
            let value = bindings.get(slot).unwrap_or_default();
            *word = scalar::derived(ty, value).map_err(|mismatch| mismatch.of(signature, param))?;
        }
    }
    extents::check_conditions(signature, bindings)?;
    overlap::check(signature, tensors)?;
    for (param, word) in signature.params().iter().zip(words.iter_mut()) {
        if let ParamKind::Scratch(ty) = &param.kind {
            *word = extents::bytes_of(signature, param, ty, bindings)?;
        }
    }

    let mut outputs = tensors
        .iter()
        .filter(|tensor| tensor.ty.access.writes())
        .peekable();
    let idle = outputs.peek().is_some() && outputs.all(|output| output.bytes == 0);
    Ok(if idle { Work::None } else { Work::Some })
}

/// Sets `words` to the C arguments without looking at the tensors' memory. `values` holds one for every
/// parameter but the queue, the derived scalars too. Only their kinds and ranges are checked, and
/// that no gradient or trace would miss the launch.
#[cfg(feature = "tch")]
pub fn encode_unchecked(
    signature: &Signature,
    values: &[Value<'_>],
    words: &mut Words,
) -> Result<(), Box<ArgumentError>> {
    words.clear();
    let mut values = values.iter();
    for param in signature.params() {
        let value = if param.kind == ParamKind::Queue {
            None
        } else {
            values.next()
        };
        let word = value.map_or(Ok(0), |value| {
            if let (Some(ty), Value::Tensor(info)) = (param.tensor(), value) {
                let refused = match ty.access {
                    // The launch itself writes it.
                    tch_xpu_abi::signature::Access::Zeroed => TensorFlags::all(),
                    _ => TensorFlags::TRACKED | TensorFlags::TRACED,
                };
                (info.flags & refused).check()?;
            }
            encode(param, value)
        });
        words.push(word.map_err(|mismatch| mismatch.of(signature, param))?);
    }
    Ok(())
}

/// Refuses a call that has `found` arguments for another number of `params`, unless it only leaves
/// out some at the end that have defaults. Gives the number of `params`.
#[inline]
pub fn check_count<'a>(
    signature: &Signature,
    params: impl Iterator<Item = &'a Param> + Clone,
    found: usize,
) -> Result<usize, Box<ArgumentError>> {
    let wanted = params.clone().count();
    if wanted != found
        && (wanted < found || params.clone().skip(found).any(|it| it.default.is_none()))
    {
        return Err(wrong_count(signature, params, found));
    }
    Ok(wanted)
}

#[cold]
fn wrong_count<'a>(
    signature: &Signature,
    params: impl Iterator<Item = &'a Param>,
    found: usize,
) -> Box<ArgumentError> {
    let names: Vec<_> = params.map(|param| param.name.as_str()).collect();
    let wanted = format!("{} arguments ({})", names.len(), names.join(", "));
    Mismatch::new(wanted, found).of_call(signature)
}

#[inline]
fn encode(param: &Param, value: &Value<'_>) -> Result<u64, Mismatch> {
    match (&param.kind, value) {
        (ParamKind::Tensor(_) | ParamKind::Scratch(_), Value::Tensor(info)) => {
            Ok(info.address as u64)
        }
        (ParamKind::Reference { .. }, Value::Struct { address, .. }) => Ok(*address as u64),
        (ParamKind::Reference { .. }, _) => Err(Mismatch::new(
            "a struct, which Rust can pass",
            value.describe(),
        )),
        (ParamKind::Tensor(ty), Value::Absent) if ty.optional => Ok(0),
        (
            ParamKind::Scalar { ty, .. }
            | ParamKind::Derived { ty, .. }
            | ParamKind::Tuned { ty, .. },
            _,
        ) => scalar::encode(*ty, &value.or_default(param)),
        _ => Err(Mismatch::new("a tensor", value.describe())),
    }
}
