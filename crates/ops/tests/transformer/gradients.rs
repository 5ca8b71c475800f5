//! The backward kernels, against torch's autograd in f64.

use proptest::prelude::*;
use tch_xpu::XpuTensor;
use tch_xpu::tch::{Device, Kind, Tensor};
use tch_xpu_ops as ops;
use tch_xpu_testing::ops::xpu;

use crate::support::*;

type Function<'a> = &'a dyn Fn(&[Tensor]) -> Tensor;

/// Compares the gradients of the sum of `weights` times each function's result.
fn compare(
    inputs: &[Input],
    weights: &Input,
    [ours, theirs]: [Function<'_>; 2],
    (kind, slack): (Kind, f64),
) {
    let leaves = |kind| {
        Vec::from_iter(
            inputs
                .iter()
                .map(|it| it.exact.to_kind(kind).copy().set_requires_grad(true)),
        )
    };
    let (found, expected) = (leaves(kind), leaves(Kind::Double));
    let moved = Vec::from_iter(found.iter().map(|it| it.to_xpu(&xpu()).unwrap()));
    for y in [ours(&moved), theirs(&expected)] {
        (y.to(Device::Cpu).to_kind(Kind::Double) * &weights.exact)
            .sum(None)
            .backward();
    }
    for (found, expected) in found.iter().zip(&expected) {
        assert_close(&found.grad(), &expected.grad(), kind, slack);
    }
}

proptest! {
    #![proptest_config(config(30))]

    #[test]
    fn rms_norm(seed: u64, kind in float(), rows in size(64, 140), cols in size(256, 700), gap in 0..4_i64) {
        let mut random = Random(seed);
        let inputs = [&[rows, cols + gap][..], &[cols]].map(|shape| random.input(shape, 2.0, kind));
        let ours = |all: &[Tensor]| ops::rms_norm(&all[0].narrow(1, gap, cols), &all[1], 0.01).unwrap();
        let theirs = |all: &[Tensor]| all[0].narrow(1, gap, cols).rms_norm([cols], Some(&all[1]), 0.01);
        compare(&inputs, &random.input(&[rows, cols], 1.0, kind), [&ours, &theirs], (kind, 2e-5));
    }

    #[test]
    fn silu_mul(seed: u64, kind in float(), rows in 1..4_i64, cols in size(128, 1500)) {
        let mut random = Random(seed);
        let inputs = [(); 2].map(|()| random.input(&[2, rows, cols], 8.0, kind));
        let ours = |all: &[Tensor]| ops::silu_mul(&all[0], &all[1]).unwrap();
        let theirs = |all: &[Tensor]| all[0].silu() * &all[1];
        compare(&inputs, &random.input(&[2, rows, cols], 1.0, kind), [&ours, &theirs], (kind, 5e-6));
    }
}

#[test]
fn a_long_row_and_no_row_have_gradients() {
    for (rows, cols) in [(2, 9001), (0, 5)] {
        let (mut random, kind) = (Random(1), Kind::Float);
        let inputs = [&[rows, cols][..], &[cols]].map(|shape| random.input(shape, 2.0, kind));
        let ours = |all: &[Tensor]| ops::rms_norm(&all[0], &all[1], 0.01).unwrap();
        let theirs = |all: &[Tensor]| all[0].rms_norm([cols], Some(&all[1]), 0.01);
        compare(
            &inputs,
            &random.input(&[rows, cols], 1.0, kind),
            [&ours, &theirs],
            (kind, 2e-5),
        );
    }
}
