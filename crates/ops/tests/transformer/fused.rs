//! The fused and in-place forms that servers and diffusion models call.

use proptest::prelude::*;
use tch_xpu::tch::{Kind, Tensor};
use tch_xpu_ops as ops;

use crate::support::*;

fn cols() -> impl Strategy<Value = i64> {
    prop_oneof![size(32, 300), size(512, 3000), size(16384, 40000)]
}

fn standardised(x: &Tensor, eps: f64) -> Tensor {
    (x - x.mean_dim(-1, true, None)) / (x.var_dim(-1, false, true) + eps).sqrt()
}

proptest! {
    #![proptest_config(config(40))]

    #[test]
    fn fused_add_rms_norm(seed: u64, kind in float(), rows in 1..4_i64, cols in cols(), gap in 0..3_i64) {
        let mut random = Random(seed);
        let [both, weight] = [&[rows, 2 * cols + gap][..], &[cols]].map(|it| random.input(it, 2.0, kind));
        let [mut x, mut residual] = [0, cols].map(|at| both.device.narrow(1, at, cols));
        ops::fused_add_rms_norm(&mut x, &mut residual, &weight.device, 1e-5).unwrap();
        let sum = both.exact.narrow(1, 0, cols) + both.exact.narrow(1, cols, cols);
        assert_close(&residual, &sum, kind, 1e-7);
        assert_close(&x, &exact(&residual).rms_norm([cols], Some(weight.exact), 1e-5), kind, 1e-7);
        assert_close(&both.device.narrow(1, 2 * cols, gap), &both.exact.narrow(1, 2 * cols, gap), kind, 0.0);
    }

    #[test]
    fn layer_norm(seed: u64, kind in float(), rows in 1..4_i64, cols in cols(), has: [bool; 2],
                  mean in prop_oneof![Just(0.0), Just(100.0)]) {
        let mut random = Random(seed);
        let x = Input::at(random.values(&[rows, cols], 4.0) + mean, kind, cols % 3);
        let [weight, bias] = has.map(|has| has.then(|| random.input(&[cols], 2.0, kind)));
        let [on_device, expected] = [0, 1].map(|side| {
            [&weight, &bias].map(|it| it.as_ref().map(|it| [&it.device, &it.exact][side]))
        });
        let y = ops::layer_norm(&x.device, on_device[0], on_device[1], 1e-5).unwrap();
        let expected = x.exact.layer_norm([cols], expected[0], expected[1], 1e-5, false);
        assert_close(&y, &expected, kind, 2e-6 + mean * 5e-7);
    }

    #[test]
    fn ada_layer_norm(seed: u64, kind in float(), batch in 1..4_i64, length in 1..4_i64, cols in size(512, 3000)) {
        let mut random = Random(seed);
        let x = random.input(&[batch, length, cols], 4.0, kind);
        let all = random.input(&[batch, 6 * cols], 1.0, kind);
        let (on_device, chunks) = (all.device.chunk(6, 1), all.exact.unsqueeze(1).chunk(6, 2));
        let y = ops::ada_layer_norm(&x.device, &on_device[1], &on_device[0], 1e-6).unwrap();
        assert_close(&y, &(standardised(&x.exact, 1e-6) * (&chunks[1] + 1) + &chunks[0]), kind, 2e-6);
    }

    #[test]
    fn silu_and_mul(seed: u64, kind in float(), rows in 1..4_i64, cols in size(512, 3000)) {
        let input = Random(seed).input(&[rows, 2 * cols], 6.0, kind);
        let mut out = filled(&[rows, cols], 0.0, kind);
        ops::silu_and_mul(&mut out, &input.device).unwrap();
        let halves = input.exact.chunk(2, 1);
        assert_close(&out, &(halves[0].silu() * &halves[1]), kind, 1e-7);
    }

    #[test]
    fn rotary_embedding(seed: u64, kind in float(), tokens in 1..5_i64, heads in 1..18_i64, kv_heads in 0..10_i64,
                        pairs in size(32, 130), rest in prop_oneof![Just(0), Just(7)], is_neox: bool) {
        let (mut random, size) = (Random(seed), 2 * pairs + rest);
        let all = random.input(&[tokens, (heads + 2 * kv_heads) * size], 2.0, kind);
        let cache = random.input(&[9, 2 * pairs], 1.0, kind);
        let positions = random.whole(&[tokens], 9);
        let mut query = all.device.narrow(1, 0, heads * size);
        let mut key = all.device.narrow(1, heads * size, kv_heads * size).unflatten(1, [kv_heads, size]);
        let key = (kv_heads > 0).then_some(&mut key);
        ops::rotary_embedding(&moved(&positions), &mut query, key, size, &cache.device, is_neox).unwrap();

        let angles = cache.exact.index_select(0, &positions).unsqueeze(1).chunk(2, 2);
        let turned = all.exact.view([tokens, -1, size]).narrow(1, 0, heads + kv_heads);
        let [mut a, mut b] = [0, 1].map(|half| match is_neox {
            true => turned.narrow(2, half * pairs, pairs),
            false => turned.slice(2, half, 2 * pairs, 2),
        });
        let product = Tensor::complex(&a, &b) * Tensor::complex(&angles[0], &angles[1]);
        a.copy_(&product.real());
        b.copy_(&product.imag());
        assert_close(&all.device, &all.exact, kind, 5e-7);
    }
}

#[test]
fn a_position_that_the_cache_lacks_gives_nan() {
    let cache = filled(&[2, 4], 0.5, Kind::Half);
    let mut query = filled(&[3, 4], 1.0, Kind::Half);
    let positions = moved(&Tensor::from_slice(&[-1_i64, 1, 2]));
    ops::rotary_embedding(&positions, &mut query, None, 4, &cache, true).unwrap();
    let nans = exact(&query).isnan().sum_dim_intlist(1, false, None);
    assert_eq!(values(&nans), [4.0, 0.0, 4.0]);
    let result = ops::rotary_embedding(&positions, &mut query, None, 3, &cache, true);
    refused(result, "heads of 3, found [3, 4]");
}
