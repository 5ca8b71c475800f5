//! Matrix products.

use proptest::prelude::*;
use tch_xpu::tch::{Kind, Tensor};
use tch_xpu_ops as ops;

use crate::support::*;

/// One row takes other kernels than several.
fn rows() -> impl Strategy<Value = i64> {
    prop_oneof![Just(1), size(32, 100), size(256, 300)]
}

fn cols() -> impl Strategy<Value = i64> {
    prop_oneof![size(8, 70), size(64, 330), size(512, 1100)]
}

/// What summing `k` products of at most 1 in f32 may lose.
fn slack(k: i64) -> f64 {
    k as f64 * 1e-7
}

proptest! {
    #![proptest_config(config(80))]

    #[test]
    fn gemm(seed: u64, kind in half(), m in rows(), n in cols(), k in cols()) {
        let mut random = Random(seed);
        let [a, b] = [[m, k], [k, n]].map(|shape| random.input(&shape, 1.0, kind));
        let c = ops::gemm(&a.device, &b.device).unwrap();
        assert!(c.is_contiguous());
        assert_close(&c, &a.exact.mm(&b.exact), kind, slack(k));
    }

    #[test]
    fn linear(seed: u64, kind in half(), m in rows(), n in cols(), k in cols(), biased: bool) {
        let mut random = Random(seed);
        let x = random.input(&[1, m, k], 1.0, kind);
        let weight = random.input(&[n, k], 1.0, kind);
        let bias = biased.then(|| random.input(&[n], 3.0, kind));
        let y = ops::linear(&x.device, &weight.device, bias.as_ref().map(|b| &b.device)).unwrap();
        let expected = x.exact.linear(&weight.exact, bias.map(|b| b.exact));
        assert_close(&y, &expected, kind, slack(k + 3));
    }

    #[test]
    fn linear_q4_0(seed: u64, kind in half(), m in 1..3_i64, n in 1..40_i64,
                   blocks in size(8, 26), biased: bool) {
        let mut random = Random(seed);
        let k = 32 * blocks;
        let scales = random.values(&[n, blocks, 1], 0.125).to_kind(Kind::Half);
        let numbers = (random.values(&[n, blocks, 32], 8.0) + 8.0).floor();
        let packed = numbers.narrow(2, 0, 16) + numbers.narrow(2, 16, 16) * 16.0;
        let bytes = [scales.view_dtype(Kind::Uint8), packed.to_kind(Kind::Uint8)];
        let weight = Input::of(Tensor::cat(&bytes, 2).view([n, -1]), Kind::Uint8).device;
        let dequantised = ((numbers - 8.0) * exact(&scales)).view([n, k]);

        let x = random.input(&[m, k], 1.0, kind);
        let bias = biased.then(|| random.input(&[n], 3.0, kind));
        let y = ops::linear_q4_0(&x.device, &weight, bias.as_ref().map(|b| &b.device)).unwrap();
        assert_close(&y, &x.exact.linear(&dequantised, bias.map(|b| b.exact)), kind, slack(k));
    }
}

#[test]
fn ones_with_a_row_beyond_the_last_whole_tile() {
    for (kind, n) in HALVES.into_iter().flat_map(|k| [1, 64, 65].map(|n| (k, n))) {
        let c = ops::gemm(&filled(&[65, 64], 1.0, kind), &filled(&[64, n], 1.0, kind));
        assert_all(&c.unwrap(), &[65, n], 64.0);
    }
}

/// A 16-bit sum of ones would stick at 2048, or at 256 in bf16.
#[test]
fn sums_are_kept_in_f32() {
    for (kind, m) in HALVES.into_iter().flat_map(|k| [1, 2].map(|m| (k, m))) {
        let (x, ones) = (
            filled(&[m, 65536], 0.0625, kind),
            filled(&[32, 65536], 1.0, kind),
        );
        assert_all(&ops::linear(&x, &ones, None).unwrap(), &[m, 32], 4096.0);
        assert_all(
            &ops::gemm(&x, &ones.view([65536, 32])).unwrap(),
            &[m, 32],
            4096.0,
        );
    }
}

/// GGUF's layout, byte by byte: the scale 0.5, then weight i in the low half of byte i and weight
/// 16 + i in the high half.
#[test]
fn a_q4_0_block_by_hand() {
    let mut block = vec![0x00_u8, 0x38, 0xf0, 0x19];
    block.resize(18, 0x88);
    let weight = Input::of(Tensor::from_slice(&block).view([1, 18]), Kind::Uint8).device;
    let each_alone = Input::of(Tensor::eye(32, tch_xpu::tch::kind::FLOAT_CPU), Kind::Half).device;
    let mut expected = [0.0; 32];
    (expected[0], expected[16], expected[1], expected[17]) = (-4.0, 3.5, 0.5, -3.5);
    assert_eq!(
        values(&ops::linear_q4_0(&each_alone, &weight, None).unwrap()),
        expected
    );
}

#[test]
fn gemm_takes_a_transposed_operand() {
    let mut random = Random(1);
    let [a, b] = [[40, 72], [48, 72]].map(|shape| random.input(&shape, 1.0, Kind::Half));
    let c = ops::gemm(&a.device, &b.device.tr()).unwrap();
    assert_close(&c, &a.exact.mm(&b.exact.tr()), Kind::Half, slack(72));
}

#[test]
fn an_empty_dimension() {
    let ones = |shape: &[i64]| filled(shape, 1.0, Kind::Half);
    for [m, n, k] in [[0, 40, 40], [0, 3, 3], [3, 0, 5], [1, 5, 0], [3, 5, 0]] {
        assert_all(
            &ops::gemm(&ones(&[m, k]), &ones(&[k, n])).unwrap(),
            &[m, n],
            0.0,
        );
        let y = ops::linear(&ones(&[m, k]), &ones(&[n, k]), Some(&ones(&[n])));
        assert_all(&y.unwrap(), &[m, n], 1.0);
    }
}
