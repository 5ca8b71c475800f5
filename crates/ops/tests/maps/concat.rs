//! `cat` against ATen's.

use proptest::collection::vec;
use proptest::prelude::*;
use tch_xpu::tch::{Kind, Tensor};
use tch_xpu_ops as ops;

use crate::support::Values::Wild;
use crate::support::*;

fn check(specs: &[Spec], dim: i64) {
    let pairs = specs.iter().map(|spec| spec.make(Wild));
    let (ours, theirs): (Vec<_>, Vec<_>) = pairs.map(|pair| (pair.ours, pair.theirs)).unzip();
    assert_agrees(
        ops::cat(&ours, dim),
        Tensor::f_cat(&theirs, dim),
        0.0,
        (specs, dim),
    );
}

#[test]
fn any_shapes_strides_and_kinds() {
    let lengths = vec(prop_oneof![9 => 0..4_i64, 1 => Just(64)], 1..5);
    let cases = (any_shape(), -4..4_i64, lengths).prop_flat_map(|(shape, dim, lengths)| {
        let dim = dim % (shape.len() as i64 + 1);
        let input = |length| {
            let mut sizes = shape.clone();
            let position = dim.rem_euclid(shape.len().max(1) as i64) as usize;
            if let Some(size) = sizes.get_mut(position) {
                *size = length;
            }
            any_layout(sizes, any_kind())
        };
        (
            lengths.into_iter().map(input).collect::<Vec<_>>(),
            Just(dim),
        )
    });
    for_all(300, cases, |(specs, dim)| check(&specs, dim));
}

#[test]
fn large_and_small_inputs_of_every_kind() {
    for (kind, other) in KINDS.into_iter().zip(KINDS.into_iter().cycle().skip(3)) {
        for last in [kind, other] {
            let input = |kind, length| Spec::contiguous(kind, &[8, length, 68], length as u64);
            check(&[input(kind, 17), input(kind, 1), input(last, 9)], -2);
        }
    }
}

#[test]
fn more_inputs_than_one_launch_takes() {
    for count in [16, 17, 50] {
        let input = |k: i64| Spec::contiguous(Kind::Int, &[3, 1 + k % 4], k as u64);
        check(&(0..count).map(input).collect::<Vec<_>>(), 1);
    }
}

#[test]
fn more_dims_than_a_kernel_takes() {
    let mut reversed = Spec::contiguous(Kind::Half, &[2; 13], 1);
    reversed.strides.reverse();
    check(&[reversed, Spec::contiguous(Kind::Half, &[2; 13], 2)], 5);
}

#[test]
fn a_tensor_of_shape_0_fits_anywhere_and_still_promotes() {
    let empty = Spec::contiguous(Kind::Float, &[0], 1);
    let block = Spec::contiguous(Kind::Int, &[2, 3], 2);
    check(&[empty.clone(), block.clone(), empty.clone(), block], -1);
    check(&[empty.clone(), empty], 0);
}

#[test]
fn bad_lists() {
    let xpu = xpu();
    let empty = |shape: &[i64]| xpu.empty(shape, Kind::Float).unwrap();
    assert_refused(ops::cat::<Tensor>(&[], 0), "at least one tensor");
    assert_refused(
        ops::cat(&[empty(&[2]), empty(&[])], 0),
        "0-d one at position 1",
    );
    assert_refused(
        ops::cat(&[empty(&[2])], 1),
        "wanted a dim from -1 to 0, found 1",
    );
    let unequal = "wanted the shape [2, 3] but for dim 0, found [2, 4] at position 1";
    assert_refused(ops::cat(&[empty(&[2, 3]), empty(&[2, 4])], 0), unequal);
    assert_refused(
        ops::cat(&[empty(&[2, 3]), empty(&[2])], 1),
        "found [2] at position 1",
    );
}
