//! The indexing family.

mod along;
#[cfg(feature = "aten")]
pub(crate) mod aten;
pub(crate) mod launch;
mod update;

use tch_xpu::tch::{Kind, Tensor};
use tch_xpu::{Error, Result};

use crate::custom::Custom;
use crate::elementwise::input::{Term, common_shape, leader};
use crate::elementwise::map::Map;
use crate::family::family;
use crate::operand::scalar::Scalar;
use crate::operand::strided::Strided;
use crate::plan::shared::{IndexPlan, MapPlan};
use along::Along;
use update::{Combine, Update};

family!("indexing": add_sorted, check_indices, masked_fill, move_indexed, replace_sorted);

const MASKED_FILL: &str = "masked_fill";

/// The slices along `dim` that `index`, a list of `Int64` or `Int`, names.
///
/// An index that is negative or too large is an error. To know that, this and every other function
/// with an index waits for the current stream, before it submits its own work.
pub fn index_select(x: &Tensor, dim: i64, index: &Tensor) -> Result<Tensor> {
    Ok(Along::new("index_select", x, dim, index)?.select()?)
}

/// For each element of `index`, the element of `x` at the same place but along `dim`, where the
/// index gives it. It waits, as [`index_select`] does.
pub fn gather(x: &Tensor, dim: i64, index: &Tensor, _sparse_grad: bool) -> Result<Tensor> {
    Ok(Along::new("gather", x, dim, index)?.gather()?)
}

macro_rules! updates {
    ($($(#[$doc:meta])* $new:ident, $in_place:ident($argument:ident: $type:ty) => $update:expr;)*) => {$(
        $(#[$doc])*
        pub fn $new(x: &Tensor, dim: i64, index: &Tensor, $argument: $type) -> Result<Tensor> {
            Ok(Along::new(stringify!($new), x, dim, index)?.updated($update)?)
        }

        #[doc = concat!("[`", stringify!($new), "`] in place. It touches only what `index` names.")]
        pub fn $in_place(x: &mut Tensor, dim: i64, index: &Tensor, $argument: $type) -> Result<()> {
            Ok(Along::new(stringify!($in_place), x, dim, index)?.update($update)?)
        }
    )*};
}

updates! {
    /// A copy of `x` with the elements of `source` at the places that [`gather`] would read. Of
    /// several for one place the last stays. It waits, as [`index_select`] does.
    scatter, scatter_(source: &Tensor) => Update::Elements(Combine::Replace, source);

    /// [`scatter`] of one number.
    scatter_value, scatter_value_(value: impl Into<Scalar>) => Update::Number(value.into());

    /// [`scatter`] that adds to what is there, as [`index_add`] does.
    scatter_add, scatter_add_(source: &Tensor) => Update::Elements(Combine::Add, source);

    /// A copy of `x` to whose slices along `dim`, which `index` names, those of `source` are added.
    ///
    /// A slice that is named several times takes them in their order, in `f32` or `i64`, and is
    /// rounded once. So the result is the same every time. It waits, as [`index_select`] does.
    index_add, index_add_(source: &Tensor) => Update::Slices(Combine::Add, source);
}

/// `value` where `mask` is true, and `x` elsewhere. The two broadcast.
pub fn masked_fill(x: &Tensor, mask: &Tensor, value: impl Into<Scalar>) -> Result<Tensor> {
    let op = MASKED_FILL;
    let (x, mask) = (Strided::differentiable(op, x)?, Strided::of(op, mask)?);
    let (kind, terms) = (x.kind, fill_terms(x, mask, value.into())?);
    let xpu = leader(op, &terms)?.xpu()?;
    let (result, out) = Strided::empty(op, &xpu, &common_shape(op, &terms)?, kind)?;
    Map::new(op, &terms, kind).run(&LIB.on(&xpu)?.masked_fill, &out, true)?;
    Ok(result)
}

/// [`masked_fill`] in place. `mask` broadcasts to `x`.
pub fn masked_fill_(x: &mut Tensor, mask: &Tensor, value: impl Into<Scalar>) -> Result<()> {
    let op = MASKED_FILL;
    let x = Strided::differentiable(op, x)?;
    x.require_distinct(op)?;
    let mask = launch::apart(op, Strided::of(op, mask)?, &x)?;
    let terms = fill_terms(x.clone(), mask, value.into())?;
    Map::new(op, &terms, x.kind).run(&LIB.on(&x.xpu()?)?.masked_fill, &x, false)
}

/// The inputs of `Fill` in `indexing.cpp`.
fn fill_terms(x: Strided, mask: Strided, value: Scalar) -> Result<[Term; 3]> {
    if mask.kind != Kind::Bool {
        let message = format!("wanted a mask of Bool, found {:?}", mask.kind);
        return Err(Error::invalid(MASKED_FILL, message));
    }
    let value = value.checked(MASKED_FILL, x.kind)?;
    Ok([Term::Tensor(x), Term::Tensor(mask), Term::Number(value)])
}

impl Custom {
    /// [`scatter_add`] with the functor of a `TCH_XPU_INDEXING` of `<tch_xpu/ops/indexing.hpp>`.
    pub fn scatter(&self, x: &Tensor, dim: i64, index: &Tensor, source: &Tensor) -> Result<Tensor> {
        let update = Update::Elements(Combine::Custom(self.kernel("indexing")?), source);
        Ok(Along::of(self.name(), self.operand(x)?, dim, index)?.updated(update)?)
    }

    /// [`index_add`] with the functor of a `TCH_XPU_INDEXING` of `<tch_xpu/ops/indexing.hpp>`.
    pub fn index_reduce(
        &self,
        x: &Tensor,
        dim: i64,
        index: &Tensor,
        source: &Tensor,
    ) -> Result<Tensor> {
        let update = Update::Slices(Combine::Custom(self.kernel("indexing")?), source);
        Ok(Along::of(self.name(), self.operand(x)?, dim, index)?.updated(update)?)
    }
}
