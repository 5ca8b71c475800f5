//! Inputs and comparisons for operators that work along dims.

use std::fmt::Debug;

use proptest::prelude::*;
use proptest::sample::select;
use tch_xpu::Result;
use tch_xpu::tch::{Kind, TchError, Tensor};

use crate::support::*;

/// Shapes that take several passes, or tiles with ragged ends.
const LARGE: [&[i64]; 7] = [
    &[9001],
    &[3, 2500],
    &[300, 37],
    &[70, 130],
    &[17, 5, 96],
    &[2, 600, 3],
    &[9, 4, 7, 20],
];

/// A tensor of any layout, whose long dim may be any.
pub fn any_input<K: Strategy<Value = Kind> + Clone>(kinds: K) -> impl Strategy<Value = Spec> {
    let large = select(&LARGE[..]).prop_map(<[i64]>::to_vec);
    let shapes = prop_oneof![2 => any_shape().prop_shuffle(), 1 => large];
    shapes.prop_flat_map(move |shape| any_layout(shape, kinds.clone()))
}

/// A dim of a tensor of this rank, from either end; now and then one that it lacks.
pub fn any_dim(rank: usize) -> impl Strategy<Value = i64> + Clone {
    let rank = rank.max(1) as i64;
    prop_oneof![40 => -rank..rank, 1 => Just(rank)]
}

pub fn any_input_and_dim() -> impl Strategy<Value = (Spec, i64)> {
    any_input(any_kind()).prop_flat_map(|spec| (Just(spec.clone()), any_dim(spec.sizes.len())))
}

/// The kind that a caller may ask of a result.
pub fn any_result_kind() -> impl Strategy<Value = Option<Kind>> {
    proptest::option::weighted(0.3, any_kind())
}

/// Values whose sums are the same in any order, but for rounding.
pub fn summable(spec: &Spec, kind: Option<Kind>) -> Pair {
    let is_exact = !FLOATS.contains(&spec.kind) && kind.is_none_or(|k| !FLOATS.contains(&k));
    spec.make(if is_exact { Values::Wild } else { Values::Tame })
}

/// The same for products: floats are near ±1, and integers are odd, so that neither dies out.
pub fn multipliable(spec: &Spec, kind: Option<Kind>) -> Pair {
    let mut pair = spec.make(Values::Tame);
    let tame = &pair.storages[1];
    let factors = if FLOATS.contains(&spec.kind) {
        (tame / 4096 + 1) * (tame.sign() * 2 + 1).sign()
    } else if kind.is_some_and(|kind| FLOATS.contains(&kind)) {
        tame.sign()
    } else if spec.kind == Kind::Bool {
        tame.copy()
    } else {
        tame.bitwise_or(1)
    };
    pair.storages.iter_mut().for_each(|x| x.copy_(&factors));
    pair
}

/// Asserts ATen's refusal, or its shape and kind. Integers must be equal. For floats, `exact` gives
/// the result in doubles, and how far from it one may be before it is rounded to that kind.
#[track_caller]
pub fn assert_accurate(
    ours: Result<Tensor>,
    theirs: Result<Tensor, TchError>,
    exact: impl FnOnce(Kind) -> (Tensor, Tensor),
    what: impl Debug,
) {
    let (ours, theirs) = match (ours, theirs) {
        (Ok(ours), Ok(theirs)) if FLOATS.contains(&theirs.kind()) => (download(&ours), theirs),
        (ours, theirs) => return assert_agrees(ours, theirs, 0.0, what),
    };
    let kind = theirs.kind();
    assert_eq!(
        (ours.size(), ours.kind()),
        (theirs.size(), kind),
        "{what:?}"
    );
    let (exact, slack) = exact(kind);
    let slack = slack.nan_to_num(0.0, 0.0, 0.0);
    let [low, high] = [&exact - &slack, &exact + &slack].map(|bound| bound.to_kind(kind));
    let nearest = ours.nan_to_num(0.0, f64::INFINITY, f64::NEG_INFINITY);
    assert_close(&ours, &nearest.maximum(&low).minimum(&high), 0.0, what);
}

/// `x` as torch takes it for a result of `kind`, in doubles.
pub fn doubles(x: &Tensor, kind: Kind) -> Tensor {
    x.to_kind(kind).to_kind(Kind::Double)
}

/// The bits of each element, to tell the zeros and the NaNs apart.
pub fn bits(x: &Tensor) -> Tensor {
    let x = download(x);
    match x.kind() {
        Kind::Float => x.view_dtype(Kind::Int),
        Kind::Half | Kind::BFloat16 => x.view_dtype(Kind::Int16),
        _ => x,
    }
}

/// [`assert_agrees`], bit for bit.
#[track_caller]
pub fn assert_same(ours: Result<Tensor>, theirs: Result<Tensor, TchError>, what: impl Debug) {
    if let (Ok(ours), Ok(theirs)) = (&ours, &theirs) {
        assert_eq!(ours.kind(), theirs.kind(), "{what:?}");
    }
    assert_agrees(ours.map(|x| bits(&x)), theirs.map(|x| bits(&x)), 0.0, what);
}

/// A tensor with more dims that cannot be merged than one kernel takes.
pub fn many_dims(kind: Kind) -> Spec {
    let mut spec = Spec::contiguous(kind, &[2; 11], 7);
    spec.strides.reverse();
    spec
}

pub fn on_device<T: tch_xpu::tch::kind::Element>(values: &[T]) -> Tensor {
    upload(&Tensor::from_slice(values))
}
