//! Casting copies, and fills, which copy a constant.

use tch_xpu::tch::{Kind, Tensor};
use tch_xpu::{Result, Xpu};

use super::{LIB, copy_of, set_apart};
use crate::elementwise::input::Term;
use crate::elementwise::map::Map;
use crate::operand::kinds::{is_float, widest};
use crate::operand::scalar::Scalar;
use crate::operand::strided::Strided;

/// Copies `src` into `x`, converting its kind and broadcasting it. The two may overlap. They must
/// be on one device, unless `src` is a 0-d tensor on the CPU.
pub fn copy_(x: &mut Tensor, src: &Tensor) -> Result<()> {
    const OP: &str = "copy_";
    let target = Strided::differentiable(OP, x)?;
    target.require_distinct(OP)?;
    let mut terms = [Term::of(OP, src.into(), is_float(target.kind))?];
    set_apart(OP, &mut terms, &target)?;
    let source = terms[0].tensor().expect("it was made of a tensor");
    let copy = &LIB.on(&target.xpu()?)?.copy;
    Map::copy(OP, copy, &target, source, false)
}

/// `x` as `kind`: itself if it has that kind, else a new tensor with its dims in the same order in
/// memory. Floats truncate to integers, and integers wrap.
pub fn to_kind(x: &Tensor, kind: Kind) -> Result<Tensor> {
    const OP: &str = "to_kind";
    let is_same = x.defined() && x.f_kind().is_ok_and(|own| own == kind);
    let terms = [Term::of(OP, x.into(), is_float(kind) && !is_same)?];
    if is_same {
        return Ok(x.shallow_clone());
    }
    let source = terms[0].tensor().expect("it was made of a tensor");
    let copy = &LIB.on(&source.xpu()?)?.copy;
    let (tensor, target) = Map::new(OP, &terms, kind).allocate(copy.xpu(), &source.sizes, kind)?;
    Map::copy(OP, copy, &target, source, true)?;
    Ok(tensor)
}

/// `x` in row-major order: itself if it is, else a copy.
pub fn contiguous(x: &Tensor) -> Result<Tensor> {
    const OP: &str = "contiguous";
    if Strided::of(OP, x)?.is_contiguous() {
        return Ok(x.shallow_clone());
    }
    let source = Strided::differentiable(OP, x)?;
    Ok(copy_of(OP, &source.xpu()?, &source)?.0)
}

/// Sets every element of `x` to `value`, which must fit its kind.
pub fn fill_(x: &mut Tensor, value: impl Into<Scalar>) -> Result<()> {
    let mut target = Strided::differentiable("fill_", x)?;
    // Unlike other outputs it may be an expanded one, whose repeats need only one write.
    for (size, &stride) in target.sizes.iter_mut().zip(&target.strides) {
        if stride == 0 {
            *size = (*size).min(1);
        }
    }
    spread("fill_", &target, value.into(), false)
}

/// A new tensor like `x` whose elements are all `value`.
pub fn fill(x: &Tensor, value: impl Into<Scalar>) -> Result<Tensor> {
    let x = Strided::of("fill", x)?;
    let like = [Term::Tensor(x.clone())];
    let (tensor, target) = Map::new("fill", &like, x.kind).allocate(&x.xpu()?, &x.sizes, x.kind)?;
    spread("fill", &target, value.into(), true)?;
    Ok(tensor)
}

/// A new tensor whose elements are all `value`.
pub fn full(
    size: impl AsRef<[i64]>,
    value: impl Into<Scalar>,
    (kind, xpu): (Kind, &Xpu),
) -> Result<Tensor> {
    let (tensor, target) = Strided::empty("full", xpu, size.as_ref(), kind)?;
    spread("full", &target, value.into(), true)?;
    Ok(tensor)
}

fn spread(op: &str, target: &Strided, value: Scalar, is_fresh: bool) -> Result<()> {
    let terms = [Term::Number(value.checked(op, target.kind)?)];
    let copy = &LIB.on(&target.xpu()?)?.copy;
    Map::new(op, &terms, widest(target.kind)).run(copy, target, is_fresh)
}
