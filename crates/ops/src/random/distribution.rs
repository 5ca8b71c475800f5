//! The distributions: what their arguments may be, and the parameters of their functors.

use tch_xpu::tch::Kind;
use tch_xpu::{Error, Result, bf16, f16};

use crate::operand::kinds::is_float;
use crate::operand::scalar::Scalar;
use crate::operand::strided::Strided;

tch_xpu::structs!(pub(crate) "kernels/random/random.cpp": Selector;);

#[derive(Clone, Copy)]
pub(super) enum Distribution<'a> {
    Uniform { from: f64, to: f64 },
    Normal { mean: f64, std: f64 },
    Bernoulli(f64),
    BernoulliEach(&'a Strided),
    Integers { low: i64, high: i64 },
}

impl<'a> Distribution<'a> {
    pub(super) fn given(self) -> Option<&'a Strided> {
        match self {
            Self::BernoulliEach(p) => Some(p),
            _ => None,
        }
    }

    /// The selector and the parameters that draw values of `kind`.
    pub(super) fn functor(self, op: &str, kind: Kind) -> Result<(u32, Vec<Scalar>)> {
        let require = |holds: bool, wanted: &str, found: &dyn std::fmt::Debug| match holds {
            true => Ok(()),
            false => Err(Error::invalid(
                op,
                format!("wanted {wanted}, found {found:?}"),
            )),
        };
        let require_float = |kind| require(is_float(kind), "Float, Half or BFloat16", &kind);
        let (selector, parameters) = match self {
            Self::Uniform { from, to } => {
                require_float(kind)?;
                let is_range = from <= to && (to - from).is_finite();
                require(is_range, "finite bounds in order", &(from..to))?;
                Scalar::Float(to - from).checked(op, kind)?;
                let bound = |bound| Scalar::Float(bound).checked(op, kind).map(Scalar::to_f64);
                let (from, to) = (bound(from)?, bound(to)?);
                let width = (to - from).min(f32::MAX.into());
                let parameters = [from, width, last_below(to, kind).max(from)];
                (Selector::Uniform, parameters.map(Scalar::Float).to_vec())
            }
            Self::Normal { mean, std } => {
                require_float(kind)?;
                require(std >= 0.0, "a standard deviation of 0 or more", &std)?;
                (Selector::Normal, vec![mean.into(), std.into()])
            }
            Self::Bernoulli(p) => {
                require((0.0..=1.0).contains(&p), "a probability from 0 to 1", &p)?;
                let threshold = (p * 2_f64.powi(32)) as i64;
                (Selector::Bernoulli, vec![threshold.into()])
            }
            Self::BernoulliEach(p) => {
                require_float(p.kind)?;
                (Selector::BernoulliEach, Vec::new())
            }
            Self::Integers { low, high } => {
                require(low < high, "a range with an integer in it", &(low..high))?;
                let (least, most) = whole_numbers(kind);
                if low < least || high - 1 > most {
                    let wanted = format!("a range within {least}..={most} for {kind:?}");
                    require(false, &wanted, &(low..high))?;
                }
                (
                    Selector::Integers,
                    vec![low.into(), high.wrapping_sub(low).into()],
                )
            }
        };
        Ok((selector as u32, parameters))
    }
}

/// The greatest value of `kind` below `value`, which is one of its values.
fn last_below(value: f64, kind: Kind) -> f64 {
    let down = |bits: u16| match bits {
        0 => 0x8001,
        1..0x8000 => bits - 1,
        _ => bits + 1,
    };
    match kind {
        Kind::Half => f16::from_bits(down(f16::from_f64(value).to_bits())).into(),
        Kind::BFloat16 => bf16::from_bits(down(bf16::from_f64(value).to_bits())).into(),
        _ => (value as f32).next_down().into(),
    }
}

/// The bounds between which `kind` has every integer.
fn whole_numbers(kind: Kind) -> (i64, i64) {
    let of_float = |digits: u32| (-(1 << digits), 1 << digits);
    match kind {
        Kind::Float => of_float(f32::MANTISSA_DIGITS),
        Kind::Half => of_float(f16::MANTISSA_DIGITS),
        Kind::BFloat16 => of_float(bf16::MANTISSA_DIGITS),
        Kind::Int => (i32::MIN.into(), i32::MAX.into()),
        Kind::Uint8 => (0, 255),
        Kind::Bool => (0, 1),
        _ => (i64::MIN, i64::MAX),
    }
}
