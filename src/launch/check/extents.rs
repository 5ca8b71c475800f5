//! Derives a signature's names from the tensors' shapes and strides, then checks those and the
//! conditions.

use arrayvec::ArrayVec;
use tch_xpu_abi::signature::{
    Bindings, Expr, MAX_STRIDES, Param, ParamKind, Signature, TensorType,
};

use super::{ArgumentError, Mismatch, Present};

type Result = std::result::Result<(), Box<ArgumentError>>;

/// A stride that is never taken means nothing, and torch leaves any number there. Yet a name that
/// only such a stride gives needs a value.
#[derive(Clone, Copy)]
pub(super) enum Untaken {
    /// What it would be with no gap after the later dimensions.
    Dense,
    /// Torch's number.
    AsFound,
}

impl Present<'_> {
    /// The strides that are taken, with their values. With a rule for them, it is the others.
    fn strides(&self, untaken: Option<Untaken>) -> ArrayVec<(&Expr, i64), MAX_STRIDES> {
        let (mut all, mut dense) = (ArrayVec::new(), 1);
        let Some((wanted, found)) =
            (self.ty.strides.as_ref()).and_then(|it| Some((it, self.info.footprint(self.ty)?)))
        else {
            return all;
        };
        for (expr, &(size, stride)) in wanted.iter().zip(&found.dims).rev() {
            let is_taken = size > 1 && self.bytes != 0;
            all.extend(match (is_taken, untaken) {
                (true, None) | (false, Some(Untaken::AsFound)) => Some((expr, stride)),
                (false, Some(Untaken::Dense)) => Some((expr, dense)),
                _ => None,
            });
            dense = dense.max(size.saturating_mul(if is_taken { stride } else { dense }));
        }
        all
    }

    /// How many of the tensor's dimensions its first extent covers; `None` for the wrong rank.
    #[inline]
    fn leading(&self) -> Option<usize> {
        let (rank, extents) = (self.info.sizes.len(), self.ty.extents.len());
        match self.ty.flattens {
            true => (rank + 1).checked_sub(extents),
            false => (rank == extents).then_some(1),
        }
    }

    /// Each extent with the size that the tensor has there. Empty for the wrong rank.
    #[inline]
    fn dimensions(&self) -> impl Iterator<Item = (&Expr, i64)> {
        let (sizes, leading) = (self.info.sizes, self.leading());
        self.ty
            .extents
            .iter()
            .enumerate()
            .map_while(move |(index, extent)| {
                let size = match index {
                    0 => sizes[..leading?]
                        .iter()
                        .fold(1, |product, &s| s.saturating_mul(product)),
                    _ => sizes[leading? + index - 1],
                };
                Some((extent, size))
            })
    }
}

#[inline]
pub(super) fn bind_and_check(
    signature: &Signature,
    tensors: &[Present<'_>],
    untaken: Untaken,
    bindings: &mut Bindings,
) -> Result {
    // Most extents are a bare name, which its first use binds and later uses must match.
    let mut settled = true;
    for tensor in tensors {
        if tensor.leading().is_none() {
            return Err(wrong_shape(signature, tensor, &Bindings::default()));
        }
        settled &= tensor.ty.strides.is_none();
        for (extent, size) in tensor.dimensions() {
            if let Expr::Name(_, slot) = extent {
                bindings.bind(*slot, size);
            }
            settled &= extent.eval(bindings) == Some(size);
        }
    }
    if settled {
        Ok(())
    } else {
        solve_and_check(signature, tensors, untaken, bindings)
    }
}

fn solve_and_check(
    signature: &Signature,
    tensors: &[Present<'_>],
    untaken: Untaken,
    bindings: &mut Bindings,
) -> Result {
    let solve_all = |bindings: &mut Bindings, untaken| {
        let solve_one = |bindings: &Bindings| {
            let strides = tensors.iter().flat_map(|tensor| tensor.strides(untaken));
            let mut all = tensors.iter().flat_map(Present::dimensions).chain(strides);
            all.find_map(|(expr, total)| {
                Some((expr.solvable_for(bindings)?, expr.solve(total, bindings)?))
            })
        };
        while let Some((slot, value)) = solve_one(bindings) {
            bindings.bind(slot, value);
        }
    };
    solve_all(bindings, None);
    if bindings.count() < signature.names().len() {
        // The names that absent tensors would have given are 0, which may settle others.
        for param in signature.params() {
            if let ParamKind::Tensor(ty) = &param.kind
                && ty.optional
                && tensors
                    .iter()
                    .all(|tensor| !std::ptr::eq(tensor.param, param))
            {
                ty.extents
                    .iter()
                    .for_each(|extent| zero_a_bare_name(extent, bindings));
            }
        }
        solve_all(bindings, None);
        solve_all(bindings, Some(untaken));
    }
    // What is still unknown has no solution, or is multiplied by zero.
    let solved = bindings.clone();
    zero_the_rest(signature, bindings);
    let is_wrong = |(expr, found): (&Expr, i64)| expr.eval(bindings) != Some(found);
    if let Some(tensor) = tensors.iter().find(|it| it.dimensions().any(is_wrong)) {
        return Err(wrong_shape(signature, tensor, &solved));
    }
    for tensor in tensors {
        if let Some(strides) = &tensor.ty.strides
            && (tensor.info.footprint(tensor.ty).is_none()
                || tensor.strides(None).into_iter().any(is_wrong))
        {
            let texts: Vec<_> = strides.iter().map(Expr::to_string).collect();
            let wanted = format!(
                "strides [{}] over {}",
                texts.join(", "),
                tensor.ty.shape_text()
            );
            let found = format!("{:?} over {:?}", tensor.info.strides, tensor.info.sizes);
            let wanted = with_values(wanted, signature, strides, &solved);
            return Err(Mismatch::new(wanted, found).of(signature, tensor.param));
        }
    }
    Ok(())
}

/// The size of a tensor that is to be allocated.
pub(super) fn bytes_of(
    signature: &Signature,
    param: &Param,
    ty: &TensorType,
    bindings: &Bindings,
) -> std::result::Result<u64, Box<ArgumentError>> {
    let times =
        |all: i64, extent: &Expr| all.checked_mul(extent.eval(bindings).filter(|it| *it >= 0)?);
    let bytes = ty.extents.iter().try_fold(ty.dtype.size() as i64, times);
    bytes.map(|bytes| bytes as u64).ok_or_else(|| {
        let found = with_values(ty.shape_text(), signature, &ty.extents, bindings);
        Mismatch::new("sizes of 0 or more that fit in memory", found).of(signature, param)
    })
}

fn zero_a_bare_name(extent: &Expr, bindings: &mut Bindings) {
    if let Expr::Name(_, slot) = extent {
        bindings.bind(*slot, 0);
    }
}

/// Gives 0 to each name that has no value, but for the scalars that the caller passes.
#[inline]
pub(super) fn zero_the_rest(signature: &Signature, bindings: &mut Bindings) {
    if bindings.count() == signature.names().len() {
        return;
    }
    let is_passed = |slot| {
        let mut params = signature.params().iter();
        params.any(|p| matches!(p.kind, ParamKind::Scalar { slot: Some(s), .. } if s == slot))
    };
    for slot in (0..signature.names().len()).filter(|&slot| !is_passed(slot)) {
        bindings.bind(slot, 0);
    }
}

#[inline]
pub(super) fn unmet_condition<'a>(
    signature: &'a Signature,
    bindings: &Bindings,
) -> Option<&'a Expr> {
    signature
        .conditions()
        .iter()
        .find(|condition| condition.eval(bindings) != Some(1))
}

pub(super) fn check_conditions(signature: &Signature, bindings: &Bindings) -> Result {
    let Some(condition) = unmet_condition(signature, bindings) else {
        return Ok(());
    };
    let mut found = values_of(signature, [condition], bindings);
    if found.is_empty() {
        found += "a call";
    }
    if condition.eval(bindings).is_none() {
        found += ", which overflows or divides by zero";
    }
    Err(Mismatch::new(condition, found).of_call(signature))
}

#[cold]
fn wrong_shape(
    signature: &Signature,
    tensor: &Present<'_>,
    bindings: &Bindings,
) -> Box<ArgumentError> {
    let wanted = format!("shape {}", tensor.ty.shape_text());
    let wanted = with_values(wanted, signature, &tensor.ty.extents, bindings);
    Mismatch::new(wanted, format!("{:?}", tensor.info.sizes)).of(signature, tensor.param)
}

#[cold]
fn with_values(text: String, signature: &Signature, exprs: &[Expr], bindings: &Bindings) -> String {
    match values_of(signature, exprs, bindings) {
        values if values.is_empty() => text,
        values => format!("{text} with {values}"),
    }
}

/// `rows = 3, cols = 64`: the known names among `exprs`.
#[cold]
fn values_of<'a>(
    signature: &Signature,
    exprs: impl IntoIterator<Item = &'a Expr>,
    bindings: &Bindings,
) -> String {
    let mut slots: Vec<_> = exprs.into_iter().flat_map(Expr::slots).collect();
    slots.sort_unstable();
    slots.dedup();
    let value = |slot: usize| {
        Some(format!(
            "{} = {}",
            signature.names()[slot],
            bindings.get(slot)?
        ))
    };
    let values: Vec<_> = slots.into_iter().filter_map(value).collect();
    values.join(", ")
}
