//! Sorts against ATen's stable one.

use proptest::prelude::*;
use tch_xpu::tch::{Kind, Tensor};
use tch_xpu_ops as ops;

use crate::cases::*;
use crate::support::Values::{Tame, Wild};
use crate::support::*;

fn check_sort(x: &Pair, dim: i64, descending: bool) {
    let ours = ops::sort(&x.ours, dim, descending);
    let Ok((values, indices)) = x.theirs.f_sort_stable(true, dim, descending) else {
        return assert_refused(ours, "wanted a dim");
    };
    let (ours, what) = (ours.unwrap(), (&x.theirs, dim, descending));
    assert_close(&ours.1, &indices, 0.0, what);
    assert_same(Ok(ours.0), Ok(values), what);
}

/// ATen's `topk` may take any of equal elements, so the indices are those of its stable sort.
fn check_topk(x: &Pair, k: i64, dim: i64, largest: bool) {
    let (ours, what) = (
        ops::topk(&x.ours, k, dim, largest, true),
        (&x.theirs, k, dim),
    );
    // It also takes no bools.
    let is_bool = x.theirs.kind() == Kind::Bool;
    let theirs = x.theirs.to_kind(if is_bool {
        Kind::Uint8
    } else {
        x.theirs.kind()
    });
    let Ok((values, _)) = theirs.f_topk(k, dim, largest, true) else {
        return assert_refused(ours, "wanted");
    };
    let (ours, order) = (ours.unwrap(), theirs.argsort_stable(true, dim, largest));
    assert_close(&ours.0, &values.to_kind(x.theirs.kind()), 0.0, what);
    let first = if order.dim() == 0 {
        order
    } else {
        order.narrow(dim, 0, k)
    };
    assert_close(&ours.1, &first, 0.0, what);
}

#[test]
fn sort_and_argsort() {
    let cases = (any_input_and_dim(), any::<bool>());
    for_all(400, cases, |((spec, dim), descending)| {
        let x = spec.make(Wild);
        check_sort(&x, dim, descending);
        let theirs = x.theirs.f_argsort_stable(true, dim, descending);
        assert_same(ops::argsort(&x.ours, dim, descending), theirs, "argsort");
    });
}

#[test]
fn topk() {
    let k = prop_oneof![4 => 0..6_i64, 1 => 6..200_i64];
    let cases = (any_input_and_dim(), k, any::<[bool; 2]>());
    for_all(400, cases, |((spec, dim), k, [largest, wild])| {
        check_topk(&spec.make(if wild { Wild } else { Tame }), k, dim, largest);
    });
}

#[test]
fn every_kind_at_the_lengths_where_the_algorithm_changes() {
    for (kind, descending) in KINDS.into_iter().zip([false, true].into_iter().cycle()) {
        for length in [64, 65, 2047, 2048, 5121] {
            check_sort(
                &Spec::contiguous(kind, &[2, length], 4).make(Wild),
                1,
                descending,
            );
        }
    }
}

#[test]
fn topk_of_long_lines_with_many_ties() {
    for kind in KINDS {
        let x = Spec::contiguous(kind, &[2, 20_011], 6).make(Tame);
        for (k, largest) in [(1, true), (50, true), (300, false)] {
            check_topk(&x, k, -1, largest);
        }
    }
}

#[test]
fn topk_finds_the_last_elements_of_a_line_and_nothing_beyond() {
    // These have the same key as the padding of a line's last group.
    for (filler, last, largest) in [(i32::MAX, 0, false), (i32::MIN, 0, true)] {
        let mut line = vec![filler; 1003];
        line[1002] = last;
        let (values, indices) = ops::topk(&on_device(&line), 3, 0, largest, true).unwrap();
        assert_eq!(integers(&indices), [1002, 0, 1]);
        assert_eq!(integers(&values), [last, filler, filler].map(i64::from));
    }
}

#[test]
fn sorting_4099_bools_puts_false_first() {
    let bools: Vec<bool> = (0..4099).map(|i| i % 3 != 1).collect();
    let (values, indices) = ops::sort(&on_device(&bools), 0, false).unwrap();
    assert_eq!(integers(&values), [vec![0; 1366], vec![1; 2733]].concat());
    let (falses, trues): (Vec<i64>, Vec<i64>) = (0..4099).partition(|i| i % 3 == 1);
    assert_eq!(integers(&indices), [falses, trues].concat());
}

#[test]
fn nans_are_equal_and_greatest_and_so_are_the_zeros_equal() {
    let x = on_device(&[f32::NAN, 0.0, -f32::NAN, f32::INFINITY, -0.0, 0.0, -1e-45]);
    let order = |descending| integers(&ops::argsort_stable(&x, true, 0, descending).unwrap());
    assert_eq!(order(false), [6, 1, 4, 5, 3, 0, 2]);
    assert_eq!(order(true), [0, 2, 3, 1, 4, 5, 6]);
    let (sorted, _) = ops::sort_stable(&x, false, 0, false).unwrap();
    let wanted = [-1e-45, 0.0, -0.0, 0.0, f32::INFINITY, f32::NAN, -f32::NAN];
    assert_same(Ok(sorted), Ok(Tensor::from_slice(&wanted)), "values");
}

#[test]
fn a_line_with_more_elements_than_the_least_share_of_every_thread() {
    let count = 2_200_003_i64;
    let bytes: Vec<u8> = (0..count).map(|i| (i * i % 251) as u8).collect();
    let x = Tensor::from_slice(&bytes);
    let wanted = x.f_argsort_stable(true, 0, false);
    assert_same(ops::argsort(&upload(&x), 0, false), wanted, "argsort");
}

#[test]
fn more_dims_than_a_kernel_takes() {
    check_sort(&many_dims(Kind::Half).make(Wild), 3, false);
}
