//! The host's half of the reduce backbone.

use tch_xpu::tch::{Kind, Tensor};
use tch_xpu::{Kernel, Result};

use super::dims::{Dims, chosen};
use crate::custom::Custom;
use crate::fold::cut::{Axis, Cut, merged};
use crate::fold::{Buffer, Fold};
use crate::operand::kinds::check_kind;
use crate::operand::strided::Strided;
use crate::plan::shared::Stepping;

/// A tensor, and the dims of it to reduce.
pub(super) struct Reducing<'a> {
    pub op: &'a str,
    pub x: Strided,
    folded: Vec<bool>,
    keepdim: bool,
}

impl<'a> Reducing<'a> {
    /// `None` is all dims, and an empty list is none.
    pub fn exactly(op: &'a str, x: Strided, dims: Option<&[i64]>, keepdim: bool) -> Result<Self> {
        Ok(Self {
            folded: chosen(op, dims, x.sizes.len())?,
            op,
            x,
            keepdim,
        })
    }

    /// An empty list is all dims too, as for most of torch's reductions.
    pub fn new(op: &'a str, x: Strided, dims: impl Dims, keepdim: bool) -> Result<Self> {
        let dims = dims.listed().filter(|dims| !dims.is_empty());
        Self::exactly(op, x, dims, keepdim)
    }

    /// How many elements each result has.
    pub fn count(&self) -> i64 {
        let sizes = self.x.sizes.iter().zip(&self.folded);
        (sizes.filter(|(_, folded)| **folded)).fold(1, |all, (&size, _)| size.saturating_mul(all))
    }

    /// `selector` and `parameter` are for the dispatcher.
    pub fn run(
        &self,
        kernel: &Kernel,
        selector: u32,
        parameter: f32,
        kind: Kind,
    ) -> Result<Tensor> {
        let Self { op, x, .. } = self;
        let fold = Fold {
            op,
            kernel,
            selector,
            parameter,
            input: x.kind,
            result: check_kind(op, kind)?,
            count: self.count(),
        };
        let passes = fold.passes()?;
        let sizes = x.sizes.iter().zip(&self.folded);
        let sizes = sizes.filter_map(|(&size, &folded)| match folded {
            true => self.keepdim.then_some(1),
            false => Some(size),
        });
        let (result, out) = Strided::empty(op, kernel.xpu(), &sizes.collect::<Vec<_>>(), kind)?;
        if out.numel() == 0 {
            return Ok(result);
        }

        let (mut source, mut axes) = (Buffer::of(x, kind), self.axes());
        loop {
            let (line, others) = next_line(axes);
            let cut = Cut::new(line, &others, passes.lanes_along(&source, &line), false);
            let is_done = |axis: &Axis| !axis.folded || axis.size == 1;
            if cut.stepping == Stepping::Element && cut.partials.iter().all(is_done) {
                passes.finish(&cut, &source, None, &Buffer::of(&out, kind))?;
                return Ok(result);
            }
            source = passes.fold(&cut, &source)?;
            axes = cut.partials;
        }
    }

    fn axes(&self) -> Vec<Axis> {
        let is_empty = self.count() == 0;
        let (mut axes, mut kept, mut index) = (Vec::new(), 1, 1);
        for (dim, &folded) in self.folded.iter().enumerate().rev() {
            // With no elements there is one empty line for each result, and nothing is read.
            let size = if folded && is_empty {
                0
            } else {
                self.x.sizes[dim]
            };
            if size == 0 && index == 0 {
                continue;
            }
            axes.push(Axis {
                size,
                source: if is_empty { 0 } else { self.x.strides[dim] },
                target: if folded { 0 } else { kept },
                index: if folded { index } else { 0 },
                folded,
            });
            *(if folded { &mut index } else { &mut kept }) *= size;
        }
        axes
    }
}

/// The folded axis to take next, and the other axes. It is the innermost that is long enough to
/// leave few partials, or else the longest.
fn next_line(axes: Vec<Axis>) -> (Axis, Vec<Axis>) {
    let mut axes = merged(axes);
    let folded = (0..axes.len()).rev().filter(|&which| axes[which].folded);
    let line = match folded.max_by_key(|&which| axes[which].size.min(16)) {
        Some(which) => axes.remove(which),
        None => Axis {
            size: 1,
            ..Axis::default()
        },
    };
    (line, axes)
}

impl Custom {
    /// Reduces `dims` of `x` to a tensor of `kind`, with a `TCH_XPU_REDUCE` of
    /// `<tch_xpu/ops/reduce.hpp>`. `None` or an empty list is all dims.
    pub fn reduce(&self, x: &Tensor, dims: impl Dims, keepdim: bool, kind: Kind) -> Result<Tensor> {
        let (op, kernel) = (self.name(), self.kernel("reduce")?);
        Reducing::new(op, self.operand(x)?, dims, keepdim)?.run(kernel, 0, 0.0, kind)
    }
}
