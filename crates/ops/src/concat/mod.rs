//! The concat family.

#[cfg(feature = "aten")]
pub(crate) mod aten;

use std::borrow::Borrow;

use tch_xpu::tch::{Kind, Tensor};
use tch_xpu::{Arg, Error, Kernel, Result};

use crate::custom::Custom;
use crate::elementwise::input::Term;
use crate::elementwise::map::Map;
use crate::family::family;
use crate::operand::kinds::{promote, widest};
use crate::operand::shapes::wrap_dim;
use crate::operand::strided::Strided;
use crate::plan::Target;
use crate::plan::shared::{ConcatPlan, MAX_PARTS};

family!("concat": cat);

/// The tensors one after another along `dim`, as a new contiguous tensor of the kind that they
/// promote to. As in torch, one of shape `[0]` fits beside any other.
pub fn cat<T: Borrow<Tensor>>(tensors: &[T], dim: i64) -> Result<Tensor> {
    let inputs = inputs("cat", tensors)?;
    let kernel = &LIB.on(&inputs[0].xpu()?)?.cat;
    join("cat", kernel, &inputs, dim, None)
}

impl Custom {
    /// Runs a `TCH_XPU_CONCAT` as [`cat`] does, into a tensor of `kind` if one is given.
    pub fn cat<T: Borrow<Tensor>>(
        &self,
        tensors: &[T],
        dim: i64,
        kind: impl Into<Option<Kind>>,
    ) -> Result<Tensor> {
        let (op, kernel) = (self.name(), self.kernel("concat")?);
        join(op, kernel, &inputs(op, tensors)?, dim, kind.into())
    }
}

/// At least one tensor, all with dims and on one device.
fn inputs<T: Borrow<Tensor>>(op: &str, tensors: &[T]) -> Result<Vec<Strided>> {
    let inputs = tensors
        .iter()
        .map(|x| Strided::differentiable(op, x.borrow()));
    let inputs = inputs.collect::<Result<Vec<_>>>()?;
    let Some(first) = inputs.first() else {
        return Err(Error::invalid(op, "wanted at least one tensor, found none"));
    };
    if let Some(position) = inputs.iter().position(|x| x.sizes.is_empty()) {
        let message = format!("wanted tensors with dims, found a 0-d one at position {position}");
        return Err(Error::invalid(op, message));
    }
    inputs
        .iter()
        .try_for_each(|x| x.require_on(op, first.placement))?;
    Ok(inputs)
}

/// The shape of the result, and the position of `dim` in it.
fn joined_shape(op: &str, inputs: &[Strided], dim: i64) -> Result<(Vec<i64>, usize)> {
    let mut shaped = inputs.iter().enumerate().filter(|(_, x)| x.sizes != [0]);
    let Some((_, first)) = shaped.next() else {
        return Ok((vec![0], 0));
    };
    let dim = wrap_dim(op, dim, first.sizes.len())?;
    let mut shape = first.sizes.clone();
    for (position, Strided { sizes, .. }) in shaped {
        let agrees = |d: usize| d == dim || sizes[d] == shape[d];
        let fits = sizes.len() == shape.len() && (0..shape.len()).all(agrees);
        let Some(size) = fits.then(|| shape[dim].checked_add(sizes[dim])).flatten() else {
            let message = format!(
                "wanted the shape {:?} but for dim {dim}, found {sizes:?} at position {position}",
                first.sizes
            );
            return Err(Error::invalid(op, message));
        };
        shape[dim] = size;
    }
    Ok((shape, dim))
}

fn join(
    op: &str,
    kernel: &Kernel,
    inputs: &[Strided],
    dim: i64,
    kind: Option<Kind>,
) -> Result<Tensor> {
    let (shape, dim) = joined_shape(op, inputs, dim)?;
    let common = inputs.iter().map(|x| x.kind).fold(Kind::Bool, promote);
    let (tensor, out) = Strided::empty(op, kernel.xpu(), &shape, kind.unwrap_or(common))?;

    let (mut parts, mut sources) = (Vec::new(), Vec::new());
    let (mut place, mut offset) = (out.clone(), 0);
    for (position, input) in inputs.iter().enumerate().filter(|(_, x)| x.numel() != 0) {
        let terms = [Term::Tensor(input.clone())];
        let mut map = Map::new(op, &terms, widest(common));
        map.selector = position as u32;
        place.sizes[dim] = input.sizes[dim];
        let plans = map.plans(&place, true)?;
        parts.extend(plans.into_iter().map(|plan| plan.shifted(offset)));
        sources.resize(parts.len(), &input.bytes);
        offset += input.sizes[dim] * out.strides[dim];
    }

    let mut target = Target::new(&out, parts.len() <= MAX_PARTS);
    for (parts, sources) in parts.chunks(MAX_PARTS).zip(sources.chunks(MAX_PARTS)) {
        let plan = ConcatPlan {
            parts: std::array::from_fn(|k| parts.get(k).copied().unwrap_or_default()),
            count: parts.len() as u32,
        };
        let mut args = Vec::from(target.args());
        args.extend((0..MAX_PARTS).map(|k| Arg::from(sources.get(k).copied())));
        args.push(Arg::from(&plan));
        kernel.launch(&args)?;
    }
    Ok(tensor)
}
