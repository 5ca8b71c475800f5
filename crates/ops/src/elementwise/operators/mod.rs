//! The operators of the elementwise family, and those of a user's own.

mod copy;
mod named;
pub(crate) mod op;

use tch_xpu::tch::{Kind, Tensor};
use tch_xpu::{Error, Result, Xpu};

pub use copy::*;
pub use named::*;
pub use op::Op;

use crate::custom::Custom;
use crate::elementwise::input::{Input, Term, common_kind, common_shape, leader};
use crate::elementwise::map::Map;
use crate::family::family;
use crate::operand::kinds::{is_float, widest};
use crate::operand::strided::Strided;
use crate::plan::shared::{MAX_INPUTS, MapPlan};

family!("elementwise": apply, copy);

/// A contiguous copy of `x`.
fn copy_of(op: &str, xpu: &Xpu, x: &Strided) -> Result<(Tensor, Strided)> {
    let (tensor, target) = Strided::empty(op, xpu, &x.sizes, x.kind)?;
    Map::copy(op, &LIB.on(xpu)?.copy, &target, x, true)?;
    Ok((tensor, target))
}

/// Replaces with a copy each term that writing `out` could change before it is read.
fn set_apart(op: &str, terms: &mut [Term], out: &Strided) -> Result<()> {
    for term in terms {
        if let Term::Tensor(x) = term
            && x.meets(out)
            && !x.is_same(out)
        {
            (_, *x) = copy_of(op, &out.xpu()?, x)?;
        }
    }
    Ok(())
}

impl Custom {
    /// Runs a `TCH_XPU_ELEMENTWISE` on one to four inputs, which broadcast, and returns a new
    /// tensor of `kind`. The functor gets each value converted straight to its own type.
    pub fn elementwise(&self, inputs: &[Input<'_>], kind: Kind) -> Result<Tensor> {
        let (op, kernel) = (self.name(), self.kernel("elementwise")?);
        let terms = self.terms(inputs, is_float(kind))?;
        leader(op, &terms)?;
        let map = Map::new(op, &terms, widest(common_kind(&terms)));
        let (tensor, out) = map.allocate(kernel.xpu(), &common_shape(op, &terms)?, kind)?;
        map.run(kernel, &out, true)?;
        Ok(tensor)
    }

    /// [`Self::elementwise`] into an existing tensor, to whose shape the inputs broadcast. It may
    /// have any strides, and may overlap the inputs.
    pub fn elementwise_out(&self, out: &mut Tensor, inputs: &[Input<'_>]) -> Result<()> {
        let (op, kernel) = (self.name(), self.kernel("elementwise")?);
        let out = self.operand(out)?;
        out.require_distinct(op)?;
        let mut terms = self.terms(inputs, is_float(out.kind))?;
        set_apart(op, &mut terms, &out)?;
        Map::new(op, &terms, widest(common_kind(&terms))).run(kernel, &out, false)
    }

    fn terms(&self, inputs: &[Input<'_>], differentiable: bool) -> Result<Vec<Term>> {
        if !(1..=MAX_INPUTS).contains(&inputs.len()) {
            let message = format!("wanted 1 to {MAX_INPUTS} inputs, found {}", inputs.len());
            return Err(Error::invalid(self.name(), message));
        }
        let term = |&input| Term::of(self.name(), input, differentiable);
        inputs.iter().map(term).collect()
    }
}
