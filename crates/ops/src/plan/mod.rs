//! What the general families hand to their dispatchers.
//!
//! A tensor of any kind and strides reaches a kernel as the bytes that it spans ([`Strided`]), so
//! the launch's checks and checked mode see its real extent. Its geometry travels in a
//! plan, which the dispatcher reads on the host and hands to its kernels by value.

pub(crate) mod layout;
pub(crate) mod shared;

use tch_xpu::tch::{Kind, Tensor};
use tch_xpu::{Arg, Error, Result};

pub(crate) use shared::{Kind as Code, Number};

use crate::operand::scalar::Scalar;
use crate::operand::strided::Strided;

/// The tensor that a launch writes.
pub(crate) struct Target {
    bytes: Tensor,
    is_fresh: bool,
}

impl Target {
    /// `is_fresh` says that it has no values yet and that one launch writes all of its span, which
    /// checked mode then verifies.
    pub(crate) fn new(tensor: &Strided, is_fresh: bool) -> Self {
        let bytes = tensor.bytes.shallow_clone();
        Self { bytes, is_fresh }
    }

    /// The two arguments of `TCH_XPU_OPS_TARGET`.
    pub(crate) fn args(&mut self) -> [Arg<'_>; 2] {
        match self.is_fresh {
            true => [Arg::Write(&mut self.bytes), Arg::Absent],
            false => [Arg::Absent, Arg::Write(&mut self.bytes)],
        }
    }
}

impl Code {
    /// The code of a kind that passed `check_kind`.
    pub(crate) fn of(kind: Kind) -> Self {
        match kind {
            Kind::Float => Self::F32,
            Kind::Half => Self::F16,
            Kind::BFloat16 => Self::Bf16,
            Kind::Int => Self::I32,
            Kind::Int64 => Self::I64,
            Kind::Uint8 => Self::U8,
            Kind::Bool => Self::Boolean,
            _ => unreachable!("the kind was checked"),
        }
    }
}

impl From<Scalar> for Number {
    fn from(scalar: Scalar) -> Self {
        Self {
            integer: scalar.to_i64(),
            real: scalar.to_f32(),
        }
    }
}

/// The scalars of a functor.
pub(crate) type Parameters = [Number; shared::MAX_PARAMETERS];

/// `scalars`, followed by zeros.
pub(crate) fn parameters(op: &str, scalars: &[Scalar]) -> Result<Parameters> {
    let mut numbers = Parameters::default();
    let (most, found) = (numbers.len(), scalars.len());
    if found > most {
        let message = format!("wanted at most {most} parameters, found {found}");
        return Err(Error::invalid(op, message));
    }
    for (number, &scalar) in numbers.iter_mut().zip(scalars) {
        *number = scalar.into();
    }
    Ok(numbers)
}
