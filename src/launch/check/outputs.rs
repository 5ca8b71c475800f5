//! The tensors that an allocating call makes, from its other arguments.

use tch_xpu_abi::signature::{Bindings, DType, Expr, Outputs, Param, Signature, TensorType};

use super::{ArgumentError, Mismatch, Taken, Untaken, Value, extents};
use crate::launch::Kernel;

/// A tensor to allocate.
pub(crate) struct Output {
    pub dtype: DType,
    pub sizes: Vec<i64>,
    /// `None` if it is contiguous.
    pub strides: Option<Vec<i64>>,
    pub alignment: usize,
}

/// `values` has one for each passed parameter that is not allocated. `sizes` and `dtypes` are those
/// that the signature [leaves open](Outputs).
pub(crate) fn outputs(
    kernel: &Kernel,
    values: &[Value<'_>],
    sizes: &[i64],
    dtypes: &[Result<DType, &'static str>],
) -> crate::Result<Vec<Output>> {
    let (generic, open) = (&kernel.signature, &kernel.outputs);
    if (sizes.len(), dtypes.len()) != (open.sizes.len(), open.dtypes.len()) {
        let names = Vec::from_iter(open.sizes.iter().map(|&slot| &*generic.names()[slot]));
        let wanted = format!(
            "the sizes [{}] and the kinds [{}]",
            names.join(", "),
            open.dtypes.join(", ")
        );
        let found = format!("{} sizes and {} kinds", sizes.len(), dtypes.len());
        return Err(Mismatch::new(wanted, found).of_call(generic).into());
    }
    let dtypes = open.dtypes.iter().zip(dtypes);
    // An output of no elements stands for each, and so chooses the dtype that no input has.
    let mut values = values.iter();
    let values = Vec::from_iter(generic.passed().map(|param| {
        let dtype = dtypes
            .clone()
            .find(|it| Some(it.0) == param.type_param.as_ref());
        match (param.is_allocated(), dtype) {
            (true, Some((_, &dtype))) => Value::Tensor(super::TensorInfo {
                address: 0,
                sizes: &[0],
                strides: &[],
                dtype,
                placement: kernel.xpu.placement(),
                flags: Default::default(),
            }),
            (true, None) => Value::Absent,
            (false, _) => values.next().copied().unwrap_or(Value::Absent),
        }
    }));
    let signature = &kernel.choose(generic.passed().zip(&values))?.signature;

    let mut taken = Taken::default();
    for (&slot, &size) in open.sizes.iter().zip(sizes) {
        taken.bindings.bind(slot, size);
    }
    for (param, value) in signature
        .passed()
        .zip(&values)
        .filter(|it| !it.0.is_allocated())
    {
        taken.take(signature, kernel.xpu.placement(), param, value)?;
    }
    taken.settle(signature, Untaken::Dense)?;
    let allocated = signature.passed().filter(|param| param.is_allocated());
    let outputs =
        allocated.filter_map(|it| Some(output(signature, it, it.tensor()?, open, &taken)));
    Ok(outputs.collect::<Result<_, _>>()?)
}

fn output(
    signature: &Signature,
    param: &Param,
    ty: &TensorType,
    open: &Outputs,
    Taken { tensors, bindings }: &Taken<'_>,
) -> Result<Output, Box<ArgumentError>> {
    extents::bytes_of(signature, param, ty, bindings)?;
    let extents = Vec::from_iter(ty.extents.iter().filter_map(|extent| extent.eval(bindings)));
    // `[..rows, cols]` keeps the leading dimensions of an input with the same `..rows`.
    let like = tensors.iter().filter(|it| it.param.is_input());
    let mut like =
        like.filter(|it| ty.flattens && it.ty.flattens && it.ty.extents[0] == ty.extents[0]);
    let (leading, rest) = match like.next() {
        Some(it) => (
            &it.info.sizes[..it.info.sizes.len() + 1 - it.ty.extents.len()],
            &extents[1..],
        ),
        None => extents.split_at(extents.len().min(1)),
    };
    let strides = ty
        .strides
        .as_ref()
        .filter(|all| !all.is_empty())
        .map(|wanted| {
            let steps = strides(wanted, &extents, &open.known, bindings);
            let outer = (1..=leading.len()).map(|at| {
                leading[at..]
                    .iter()
                    .try_fold(steps[0], |a, &b| a.checked_mul(b))
            });
            let all: Option<Vec<_>> = outer.chain(steps[1..].iter().copied().map(Some)).collect();
            all.filter(|all| all.iter().all(|step| (0..i64::MAX).contains(step)))
                .ok_or_else(|| {
                    Mismatch::new(
                        "strides of 0 or more that fit in memory",
                        format!("{steps:?}"),
                    )
                    .of(signature, param)
                })
        });
    Ok(Output {
        dtype: ty.dtype,
        sizes: [leading, rest].concat(),
        strides: strides.transpose()?,
        alignment: ty.alignment,
    })
}

/// Where any stride will do, it is the first that overlaps nothing.
fn strides(wanted: &[Expr], extents: &[i64], known: &Bindings, bindings: &Bindings) -> Vec<i64> {
    let fixed = |expr: &Expr| {
        expr.is_known(known)
            .then(|| expr.eval(bindings).unwrap_or(i64::MAX))
    };
    let dims = wanted.iter().map(fixed).zip(extents);
    let reaches = dims
        .clone()
        .filter_map(|(step, size)| Some(step?.saturating_mul(*size)));
    let mut free = reaches.fold(1, i64::max);
    let mut next_free = |size: i64| {
        let after = free.saturating_mul(size.max(1));
        std::mem::replace(&mut free, after)
    };
    let mut steps = Vec::from_iter(
        dims.rev()
            .map(|(step, &size)| step.unwrap_or_else(|| next_free(size))),
    );
    steps.reverse();
    steps
}
