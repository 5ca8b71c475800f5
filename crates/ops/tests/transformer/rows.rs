//! Norms, rotations and activations.

use proptest::prelude::*;
use tch_xpu::tch::{Kind, Tensor};
use tch_xpu_ops::{self as ops, Pairs};

use crate::support::*;

/// Rows for one work-item, for several, and too long to stay in registers.
fn cols() -> impl Strategy<Value = i64> {
    prop_oneof![size(32, 300), size(256, 3000), size(16384, 40000)]
}

fn normalised(x: &Tensor, weight: &Tensor, eps: f64) -> Tensor {
    x / (x.square().mean_dim(-1, true, None) + eps).sqrt() * weight
}

proptest! {
    #![proptest_config(config(60))]

    #[test]
    fn rms_norm(seed: u64, kind in float(), rows in 1..5_i64, cols in cols(),
                bound in prop_oneof![Just(1e-3), Just(2.0), Just(3e4)]) {
        let mut random = Random(seed);
        let x = random.input(&[2, rows, cols], bound, kind);
        let weight = random.input(&[cols], 2.0, kind);
        let y = ops::rms_norm(&x.device, &weight.device, 1e-6).unwrap();
        assert_close(&y, &normalised(&x.exact, &weight.exact, 1e-6), kind, 1e-7);
    }

    #[test]
    fn add_rms_norm(seed: u64, kind in float(), rows in 1..5_i64, cols in cols()) {
        let mut random = Random(seed);
        let [x, residual] = [1.0, 50.0].map(|bound| random.input(&[rows, cols], bound, kind));
        let weight = random.input(&[cols], 2.0, kind);
        let (y, sum) = ops::add_rms_norm(&x.device, &residual.device, &weight.device, 1e-5).unwrap();
        assert_close(&sum, &(x.exact + residual.exact), kind, 1e-7);
        assert_close(&y, &normalised(&exact(&sum), &weight.exact, 1e-5), kind, 1e-7);
    }

    #[test]
    fn rows_may_lie_apart(seed: u64, kind in float(), rows in 1..4_i64, pairs in size(64, 300), gap in 0..4_i64) {
        let (mut random, cols) = (Random(seed), 2 * pairs);
        let packed = random.input(&[2, rows, 2, 2 * cols + gap], 3.0, kind);
        let [a, b] = [0, cols + gap].map(|start| packed.device.narrow(3, start, cols));
        let [dense_a, dense_b] = [0, cols + gap].map(|start| Input::of(packed.exact.narrow(3, start, cols), kind).device);
        let weight = random.input(&[cols], 2.0, kind).device;
        let table = random.input(&[rows, pairs], 1.0, Kind::Float).device;
        let all = |a: &Tensor, b: &Tensor| {
            let (y, sum) = ops::add_rms_norm(a, b, &weight, 1e-5).unwrap();
            let others = [
                ops::rms_norm(b, &weight, 1e-5), ops::softmax(b), ops::gelu(b), ops::silu_mul(a, b),
                ops::rope(b, &table, &table, Pairs::Halves),
            ];
            Vec::from_iter(others.map(Result::unwrap).iter().chain([&y, &sum]).map(values))
        };
        prop_assert_eq!(all(&a, &b), all(&dense_a, &dense_b));
    }

    #[test]
    fn softmax(seed: u64, kind in float(), rows in 1..5_i64, cols in cols(),
               bound in prop_oneof![Just(1.0), Just(15.0), Just(1e4)]) {
        let x = Random(seed).input(&[rows, cols], bound, kind);
        let tiny = if kind == Kind::Half { 3e-8 } else { 1e-15 };
        assert_close(&ops::softmax(&x.device).unwrap(), &x.exact.softmax(-1, None), kind, tiny);
    }

    #[test]
    fn gelu(seed: u64, kind in float(), n in size(128, 3000)) {
        let x = Random(seed).input(&[n], 8.0, kind);
        assert_close(&ops::gelu(&x.device).unwrap(), &x.exact.gelu("none"), kind, 5e-7);
        assert_close(&ops::gelu_tanh(&x.device).unwrap(), &x.exact.gelu("tanh"), kind, 1e-7);
    }

    #[test]
    fn silu_mul(seed: u64, kind in float(), rows in 1..4_i64, cols in size(128, 1500)) {
        let mut random = Random(seed);
        let [gate, up] = [12.0, 3.0].map(|bound| random.input(&[rows, cols], bound, kind));
        let y = ops::silu_mul(&gate.device, &up.device).unwrap();
        assert_close(&y, &(gate.exact.silu() * up.exact), kind, 1e-7);
    }

    #[test]
    fn rope(seed: u64, kind in float(), batch in 1..3_i64, length in 1..9_i64, heads in 1..20_i64,
            half in size(32, 100), neighbours: bool) {
        let mut random = Random(seed);
        let x = random.input(&[batch, length, heads, 2 * half], 2.0, kind);
        let angles = random.values(&[length, half], 3.0);
        let [cos, sin] = [angles.cos(), angles.sin()].map(|t| Input::at(t, Kind::Float, half));

        // A pair is a complex number, and turning it is a product.
        let (pairs, split, axis) = match neighbours {
            true => (Pairs::Neighbours, [half, 2], -1),
            false => (Pairs::Halves, [2, half], -2),
        };
        let parts = x.exact.unflatten(-1, split).unbind(axis);
        let turned = Tensor::complex(&parts[0], &parts[1])
            * Tensor::complex(&cos.exact, &sin.exact).unsqueeze(1);
        let expected = Tensor::stack(&[turned.real(), turned.imag()], axis).flatten(-2, -1);
        let y = ops::rope(&x.device, &cos.device, &sin.device, pairs).unwrap();
        assert_close(&y, &expected, kind, 5e-7);
    }
}

#[test]
fn activations_saturate_without_overflow() {
    for kind in FLOATS {
        let x = Input::of(Tensor::from_slice(&[20.0, -20.0, 512.0, -512.0, 0.0]), kind).device;
        for y in [ops::gelu(&x), ops::gelu_tanh(&x)] {
            assert_eq!(
                values(&y.unwrap()),
                [20.0, 0.0, 512.0, 0.0, 0.0],
                "{kind:?}"
            );
        }
        let y = ops::silu_mul(&x, &filled(&[5], 2.0, kind)).unwrap();
        assert_eq!(values(&y)[2..], [1024.0, 0.0, 0.0], "{kind:?}");
    }
}

#[test]
fn softmax_of_huge_and_infinite_values() {
    let (inf, nan) = (f64::INFINITY, f64::NAN);
    let cases = [
        ([1e4, 1e4, -inf], [0.5, 0.5, 0.0]),
        ([1e4, 0.0, -1e4], [1.0, 0.0, 0.0]),
        ([-inf, -1e4, -inf], [0.0, 1.0, 0.0]),
        ([-inf; 3], [nan; 3]),
        ([inf, 0.0, 1.0], [nan; 3]),
        ([0.0, nan, 1.0], [nan; 3]),
    ];
    // The case stands after a run of -inf that leaves whole work-items with nothing else.
    for (kind, masked) in FLOATS
        .into_iter()
        .flat_map(|k| [0, 700, 9000].map(|n| (k, n)))
    {
        for (row, expected) in cases {
            let x = [vec![-inf; masked], row.to_vec()].concat();
            let y = ops::softmax(&Input::of(Tensor::from_slice(&x), kind).device).unwrap();
            let expected = [vec![0.0 * expected[0]; masked], expected.to_vec()].concat();
            assert_close(&y, &Tensor::from_slice(&expected), kind, 0.0);
        }
    }
}

#[test]
fn empty_tensors_give_empty_results() {
    for shape in [[0, 8], [3, 0]] {
        let (x, weight) = (
            filled(&shape, 1.0, Kind::Half),
            filled(&shape[1..], 1.0, Kind::Half),
        );
        let results = [
            ops::rms_norm(&x, &weight, 1e-6),
            ops::softmax(&x),
            ops::gelu(&x),
            ops::silu_mul(&x, &x),
        ];
        for y in results {
            assert_eq!(y.unwrap().size(), shape);
        }
    }
}
