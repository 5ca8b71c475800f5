//! The scan family, and the host's half of its backbone.

#[cfg(feature = "aten")]
pub(crate) mod aten;

use tch_xpu::tch::{Kind, Tensor};
use tch_xpu::{Error, Kernel, Result};

use crate::custom::Custom;
use crate::family::family;
use crate::fold::cut::{Axis, Cut, merged};
use crate::fold::{Buffer, Fold, Passes};
use crate::operand::kinds::{check_kind, is_float};
use crate::operand::shapes::wrap_dim;
use crate::operand::strided::Strided;
use crate::plan::shared::{FoldPlan, FoldTraits};

family!("scan": cumprod, cumsum);

/// The running sum along `dim`, of the elements converted to `kind`. By default integers and bools
/// give `Int64`. The error of a float result does not grow with the length of the sums before it.
pub fn cumsum(x: &Tensor, dim: i64, kind: impl Into<Option<Kind>>) -> Result<Tensor> {
    cumulative("cumsum", |all| &all.cumsum, x, dim, kind.into())
}

/// The running product along `dim`, with kinds as for [`cumsum`]. A float product that leaves the
/// range of `f32` may return to it, as on torch's CPU.
pub fn cumprod(x: &Tensor, dim: i64, kind: impl Into<Option<Kind>>) -> Result<Tensor> {
    cumulative("cumprod", |all| &all.cumprod, x, dim, kind.into())
}

impl Custom {
    /// Scans `x` along `dim` to a tensor of `kind`, with a `TCH_XPU_SCAN` of
    /// `<tch_xpu/ops/scan.hpp>`.
    pub fn scan(&self, x: &Tensor, dim: i64, kind: Kind) -> Result<Tensor> {
        let (op, kernel) = (self.name(), self.kernel("scan")?);
        scan(op, kernel, self.operand(x)?, dim, kind)
    }
}

fn cumulative(
    op: &str,
    kernel: fn(&Kernels) -> &Kernel,
    x: &Tensor,
    dim: i64,
    kind: Option<Kind>,
) -> Result<Tensor> {
    let x = Strided::differentiable(op, x)?;
    if kind == Some(Kind::Bool) {
        return Err(Error::invalid(
            op,
            "wanted a kind of number for the result, found Bool",
        ));
    }
    let kind = kind.unwrap_or(if is_float(x.kind) {
        x.kind
    } else {
        Kind::Int64
    });
    scan(op, kernel(LIB.on(&x.xpu()?)?), x, dim, kind)
}

fn scan(op: &str, kernel: &Kernel, x: Strided, dim: i64, kind: Kind) -> Result<Tensor> {
    let dim = wrap_dim(op, dim, x.sizes.len())?;
    let fold = Fold {
        op,
        kernel,
        selector: 0,
        parameter: 0.0,
        input: x.kind,
        result: check_kind(op, kind)?,
        count: 0,
    };
    let passes = fold.passes()?;
    let (result, out) = Strided::empty(op, kernel.xpu(), &x.sizes, kind)?;
    if x.numel() == 0 {
        return Ok(result);
    }
    let (x, out) = (x.with_a_dim(), out.with_a_dim());
    let axis = |d: usize| Axis {
        size: x.sizes[d],
        source: x.strides[d],
        target: out.strides[d],
        index: (d == dim).into(),
        folded: d == dim,
    };
    let others = merged((0..x.sizes.len()).filter(|&d| d != dim).map(axis).collect());
    let (source, target) = (Buffer::of(&x, kind), Buffer::of(&out, kind));
    scan_lines(&passes, axis(dim), &others, &source, &target)?;
    Ok(result)
}

/// Folds each run, scans those totals in the same way, and scans each run from its carry.
fn scan_lines(
    passes: &Passes<'_>,
    line: Axis,
    others: &[Axis],
    source: &Buffer,
    target: &Buffer,
) -> Result<()> {
    let cut = Cut::new(line, others, passes.lanes(source, Some(target)), true);
    if cut.runs().size == 1 {
        return passes.finish(&cut, source, None, target);
    }
    let (totals, carries) = (passes.fold(&cut, source)?, passes.partials(&cut)?);
    let alike = |axis: Axis| Axis {
        target: axis.source,
        ..axis
    };
    let others = cut.partials.iter().filter(|axis| !axis.folded);
    let others = merged(others.copied().map(alike).collect());
    scan_lines(passes, alike(cut.runs()), &others, &totals, &carries)?;
    passes.finish(&cut, source, Some(&carries), target)
}
