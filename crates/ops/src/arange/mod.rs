//! The arange family.

#[cfg(feature = "aten")]
pub(crate) mod aten;

use tch_xpu::tch::{Kind, Tensor};
use tch_xpu::{Arg, Error, Kernel, Result, Xpu};

use crate::custom::Custom;
use crate::family::family;
use crate::operand::kinds::{check_kind, is_float};
use crate::operand::scalar::Scalar;
use crate::operand::strided::Strided;
use crate::plan::layout::Layout;
use crate::plan::shared::ArangePlan;
use crate::plan::{Code, Target, parameters};

family!("arange": sequence);

const OP: &str = "arange";

/// 0, 1, 2 and so on, up to but not including `end`.
pub fn arange(end: impl Into<Scalar>, options: (Kind, &Xpu)) -> Result<Tensor> {
    arange_start_step(0, end, 1, options)
}

/// `start`, `start + 1` and so on, up to but not including `end`.
pub fn arange_start(
    start: impl Into<Scalar>,
    end: impl Into<Scalar>,
    options: (Kind, &Xpu),
) -> Result<Tensor> {
    arange_start_step(start, end, 1, options)
}

/// `start`, `start + step` and so on, up to but not including `end`.
///
/// Each float is computed from its index, in twice the precision of `Float`. For integers, torch's
/// rule holds: a fraction of `start` or `step` is dropped.
pub fn arange_start_step(
    start: impl Into<Scalar>,
    end: impl Into<Scalar>,
    step: impl Into<Scalar>,
    (kind, xpu): (Kind, &Xpu),
) -> Result<Tensor> {
    let (start, step) = (start.into(), step.into());
    if check_kind(OP, kind)? == Kind::Bool {
        return Err(Error::invalid(OP, "wanted a kind of number, found Bool"));
    }
    let count = count([start, end.into(), step], kind)?;
    let scalars = match is_float(kind) {
        true => anchored(start.to_f64(), step.to_f64(), count).to_vec(),
        false => vec![
            start.checked(OP, Kind::Int64)?,
            step.checked(OP, Kind::Int64)?,
        ],
    };
    generate(OP, &LIB.on(xpu)?.sequence, count, &scalars, kind)
}

fn count(range: [Scalar; 3], kind: Kind) -> Result<i64> {
    let [start, end, step] = range.map(Scalar::to_f64);
    let refuse = |wanted: &str| {
        let message = format!("wanted {wanted}, found {start:?} to {end:?} by {step:?}");
        Error::invalid(OP, message)
    };
    if !(start.is_finite() && end.is_finite()) {
        return Err(refuse("finite bounds"));
    }
    if !((step > 0.0 && end >= start) || (step < 0.0 && end <= start)) {
        return Err(refuse("a step towards the end"));
    }
    let count = if kind == Kind::Int64 {
        // A double would lose the low bits of these.
        let whole = |k: usize| range[k].checked(OP, kind).map(|n| i128::from(n.to_i64()));
        let (length, step) = (whole(1)? - whole(0)?, whole(2)?);
        let count = (length + step - step.signum()).checked_div(step);
        count.ok_or_else(|| refuse("a step of at least 1 for Int64"))?
    } else {
        ((end - start) / step).ceil() as i128
    };
    let most = i128::from(i64::MAX) / kind.elt_size_in_bytes() as i128;
    match count {
        ..0 => Err(refuse("a step towards the end")),
        _ if count > most => Err(refuse("a range that fits in memory")),
        _ => Ok(count as i64),
    }
}

/// The fields of `Reals` in `arange.cpp`.
fn anchored(start: f64, step: f64, count: i64) -> [Scalar; 5] {
    let anchor = ((-start / step).round() as i64).min(count - 1).max(0);
    let base = start + anchor as f64 * step;
    let rest = |value: f64| Scalar::Float(value - f64::from(value as f32));
    [
        anchor.into(),
        base.into(),
        rest(base),
        step.into(),
        rest(step),
    ]
}

fn generate(
    op: &str,
    kernel: &Kernel,
    count: i64,
    scalars: &[Scalar],
    kind: Kind,
) -> Result<Tensor> {
    let parameters = parameters(op, scalars)?;
    let (tensor, out) = Strided::empty(op, kernel.xpu(), &[count], kind)?;
    let pieces = Layout::new(&out.sizes, [&out.strides[..]]).pieces();
    let mut target = Target::new(&out, pieces.len() == 1);
    for piece in pieces {
        let plan = ArangePlan {
            parameters,
            first: piece.first,
            count: piece.count,
            result: Code::of(kind),
        };
        let [fresh, kept] = target.args();
        kernel.launch(&[fresh, kept, Arg::from(&plan)])?;
    }
    Ok(tensor)
}

impl Custom {
    /// Runs a `TCH_XPU_ARANGE` for `count` indices, with up to eight `parameters`.
    pub fn arange(&self, count: i64, parameters: &[Scalar], kind: Kind) -> Result<Tensor> {
        generate(self.name(), self.kernel(OP)?, count, parameters, kind)
    }
}
