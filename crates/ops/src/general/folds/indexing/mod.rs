//! The indexing family.

mod along;
mod launch;

use tch_xpu::tch::{Kind, Tensor};
use tch_xpu::{Error, Result};

use crate::family::{Family, family};
use crate::general::shared::{Custom, Map, Scalar, Strided, Term, common_device, common_shape};
use along::Along;

static LIB: Family = family!("INDEXING");

/// The slices along `dim` that `index`, a list of `Int64` or `Int`, names.
///
/// An index that is negative or too large is an error. To know that, this and every other function
/// with an index waits for the current stream, before it submits its own work.
pub fn index_select(x: &Tensor, dim: i64, index: &Tensor) -> Result<Tensor> {
    let mut along = Along::new("index_select", x, dim, index)?;
    let slices = along.take_as_list()?;
    match (&along.shape[..], &slices[..]) {
        ([], [1]) => along.gather(&[]),
        ([], [count]) => {
            let message = format!("wanted one index for a 0-d tensor, found {count}");
            Err(Error::invalid("index_select", message))
        }
        _ => along.gather(&slices),
    }
}

/// For each element of `index`, the element of `x` at the same place but along `dim`, where the
/// index gives it. It waits, as [`index_select`] does.
pub fn gather(x: &Tensor, dim: i64, index: &Tensor, _sparse_grad: bool) -> Result<Tensor> {
    let along = Along::new("gather", x, dim, index)?;
    along.require_within()?;
    along.gather(&index.size())
}

/// A copy of `x` with the elements of `source` at the places that [`gather`] would read. Of several
/// for one place the last stays. It waits, as [`index_select`] does.
pub fn scatter(x: &Tensor, dim: i64, index: &Tensor, source: &Tensor) -> Result<Tensor> {
    let along = Along::new("scatter", x, dim, index)?;
    along.scatter(along.kernel("replace_sorted")?, source)
}

/// [`scatter`] of one number.
pub fn scatter_value(
    x: &Tensor,
    dim: i64,
    index: &Tensor,
    value: impl Into<Scalar>,
) -> Result<Tensor> {
    let along = Along::new("scatter", x, dim, index)?;
    along.fill(value.into().checked("scatter", along.x.kind)?)
}

/// [`scatter`] that adds to what is there, as [`index_add`] does.
pub fn scatter_add(x: &Tensor, dim: i64, index: &Tensor, source: &Tensor) -> Result<Tensor> {
    let along = Along::new("scatter_add", x, dim, index)?;
    along.scatter(along.kernel("add_sorted")?, source)
}

/// A copy of `x` to whose slices along `dim`, which `index` names, those of `source` are added.
///
/// A slice that is named several times takes them in their order, in `f32` or `i64`, and is rounded
/// once. So the result is the same every time. It waits, as [`index_select`] does.
pub fn index_add(x: &Tensor, dim: i64, index: &Tensor, source: &Tensor) -> Result<Tensor> {
    let along = Along::new("index_add", x, dim, index)?;
    let kernel = along.kernel("add_sorted")?;
    along.scatter_slices(kernel, source)
}

/// `value` where `mask` is true, and `x` elsewhere. The two broadcast.
pub fn masked_fill(x: &Tensor, mask: &Tensor, value: impl Into<Scalar>) -> Result<Tensor> {
    let op = "masked_fill";
    let (x, mask) = (Strided::differentiable(op, x)?, Strided::of(op, mask)?);
    if mask.kind != Kind::Bool {
        let message = format!("wanted a mask of Bool, found {:?}", mask.kind);
        return Err(Error::invalid(op, message));
    }
    let (kind, value) = (x.kind, value.into().checked(op, x.kind)?);
    let terms = [Term::Tensor(x), Term::Tensor(mask), Term::Number(value)];
    let xpu = common_device(op, &terms)?;
    let (result, out) = Strided::empty(op, &xpu, &common_shape(op, &terms)?, kind)?;
    Map::new(op, &terms, kind).run(LIB.kernel(&xpu, op)?, &out, true)?;
    Ok(result)
}

impl Custom {
    /// [`scatter_add`] with the functor of a `TCH_XPU_INDEXING` of `<tch_xpu/ops/indexing.hpp>`.
    pub fn scatter(&self, x: &Tensor, dim: i64, index: &Tensor, source: &Tensor) -> Result<Tensor> {
        Along::new(self.name(), x, dim, index)?.scatter(self.kernel("indexing")?, source)
    }

    /// [`index_add`] with the functor of a `TCH_XPU_INDEXING` of `<tch_xpu/ops/indexing.hpp>`.
    pub fn index_reduce(
        &self,
        x: &Tensor,
        dim: i64,
        index: &Tensor,
        source: &Tensor,
    ) -> Result<Tensor> {
        Along::new(self.name(), x, dim, index)?.scatter_slices(self.kernel("indexing")?, source)
    }
}
