//! The one checking path between a caller's arguments and a kernel's C parameters.
//!
//! It knows tensors only as [`TensorInfo`], so every front end shares it. A call that passes
//! allocates nothing.

mod error;
mod extents;
mod quick;
mod scalar;
mod tensor;

use arrayvec::ArrayVec;

pub use error::ArgumentError;
pub use tensor::{Placement, TensorFlags, TensorInfo};

use crate::signature::{Bindings, MAX_PARAMS, Param, ParamKind, Signature, comma_separated};
use error::Mismatch;
pub(crate) use quick::Plan;
use tensor::Present;

/// One argument of a call.
#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    /// A tensor.
    Tensor(TensorInfo<'a>),
    /// No tensor, for an `Option` parameter.
    Absent,
    /// An integer, for an integer or a float parameter.
    Int(i128),
    /// A float, which is rounded to the parameter's type.
    Float(f64),
    /// A `bool`.
    Bool(bool),
}

impl Value<'_> {
    fn describe(&self) -> String {
        match self {
            Self::Tensor(_) => "a tensor".to_owned(),
            Self::Absent => "none".to_owned(),
            Self::Int(value) => value.to_string(),
            Self::Float(value) => format!("{value:?}"),
            Self::Bool(value) => value.to_string(),
        }
    }
}

/// The bits of each C parameter in order, extended to 64. The queue's place holds 0.
pub type Words = ArrayVec<u64, MAX_PARAMS>;

/// Whether a call that passed its checks has anything to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    /// The kernel must be called.
    Some,
    /// It has outputs and all of them are empty, so the kernel is not called.
    None,
}

impl Signature {
    /// Checks `values`, one for each of [`Self::passed`], for a kernel whose tensors live at
    /// `device`. Derives the remaining scalars, and sets `words` to the C arguments.
    #[inline]
    pub fn check(
        &self,
        device: Placement,
        values: &[Value<'_>],
        words: &mut Words,
    ) -> Result<Work, Box<ArgumentError>> {
        match quick::accept(self, device, values, words) {
            Some(work) => Ok(work),
            None => self.check_fully(device, values, words),
        }
    }

    fn check_fully(
        &self,
        device: Placement,
        values: &[Value<'_>],
        words: &mut Words,
    ) -> Result<Work, Box<ArgumentError>> {
        self.require_count(self.passed(), values.len())?;
        words.clear();
        let mut bindings = Bindings::default();
        let mut tensors = ArrayVec::<Present<'_>, MAX_PARAMS>::new();
        let mut values = values.iter();
        for param in self.params() {
            let word = match param.kind {
                ParamKind::Derived { .. } | ParamKind::Queue => None,
                _ => values.next().map(|value| {
                    match (&param.kind, value) {
                        (ParamKind::Tensor(ty), Value::Tensor(info)) => {
                            tensors.push(Present::check(param, ty, info, device)?);
                        }
                        (
                            ParamKind::Scalar {
                                slot: Some(slot), ..
                            },
                            Value::Int(value),
                        ) => {
                            // Beyond i64 it stays unbound, and its condition reports an overflow.
                            if let Ok(value) = i64::try_from(*value) {
                                bindings.bind(*slot, value);
                            }
                        }
                        _ => {}
                    }
                    encode(param, value)
                }),
            };
            words.push(
                word.unwrap_or(Ok(0))
                    .map_err(|mismatch| mismatch.of(self, param))?,
            );
        }

        extents::bind_and_check(self, &tensors, &mut bindings)?;
        extents::zero_the_rest(self, &mut bindings);
        for (param, word) in self.params().iter().zip(words.iter_mut()) {
            if let ParamKind::Derived { ty, slot } = param.kind {
                let value = bindings.get(slot).unwrap_or_default();
                *word = scalar::derived(ty, value).map_err(|mismatch| mismatch.of(self, param))?;
            }
        }
        extents::check_conditions(self, &bindings)?;
        tensor::check_overlap(self, &tensors)?;

        let mut outputs = tensors
            .iter()
            .filter(|tensor| tensor.ty.access.writes())
            .peekable();
        let idle = outputs.peek().is_some() && outputs.all(|output| output.bytes == 0);
        Ok(if idle { Work::None } else { Work::Some })
    }

    /// Sets `words` to the C arguments without looking at the tensors. `values` holds one for every
    /// parameter but the queue, the derived scalars too. Only their kinds and ranges are checked.
    pub fn encode_unchecked(
        &self,
        values: &[Value<'_>],
        words: &mut Words,
    ) -> Result<(), Box<ArgumentError>> {
        self.require_count(self.passed_unchecked(), values.len())?;
        words.clear();
        let mut values = values.iter();
        for param in self.params() {
            let value = if param.kind == ParamKind::Queue {
                None
            } else {
                values.next()
            };
            let word = value.map_or(Ok(0), |value| encode(param, value));
            words.push(word.map_err(|mismatch| mismatch.of(self, param))?);
        }
        Ok(())
    }

    /// Refuses a call that has `found` arguments for another number of `params`.
    #[inline]
    pub fn require_count<'a>(
        &self,
        params: impl Iterator<Item = &'a Param> + Clone,
        found: usize,
    ) -> Result<(), Box<ArgumentError>> {
        let count = params.clone().count();
        if count == found {
            return Ok(());
        }
        let names = comma_separated(params.map(|param| &param.name));
        Err(Mismatch::new(format!("{count} arguments ({names})"), found).of_call(self))
    }
}

#[inline]
fn encode(param: &Param, value: &Value<'_>) -> Result<u64, Mismatch> {
    match (&param.kind, value) {
        (ParamKind::Tensor(_), Value::Tensor(info)) => Ok(info.address as u64),
        (ParamKind::Tensor(ty), Value::Absent) if ty.optional => Ok(0),
        (ParamKind::Scalar { ty, .. } | ParamKind::Derived { ty, .. }, _) => {
            scalar::encode(*ty, value)
        }
        _ => Err(Mismatch::new("a tensor", value.describe())),
    }
}
