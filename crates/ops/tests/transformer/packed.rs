//! Quantised weights. `python/tests/test_gguf.py` has GGUF's formats against its own package.

use proptest::prelude::*;
use tch_xpu::tch::{Kind, Tensor};
use tch_xpu_ops::{self as ops, Gguf, Gptq, Packed};

use crate::support::*;

fn rows() -> impl Strategy<Value = i64> {
    prop_oneof![Just(1), size(8, 40), size(32, 70)]
}

/// `weight` is the exact one, which the kernel rounds in up to three steps.
fn assert_multiplies(random: &mut Random, packed: &Packed, weight: &Tensor, m: i64, kind: Kind) {
    let [n, k] = packed.size();
    assert_eq!(weight.size(), [n, k]);
    let [x, bias] = [&[m, k][..], &[n]].map(|shape| random.input(shape, 1.0, kind));
    let y = ops::linear_packed(&x.device, packed, Some(&bias.device)).unwrap();
    let greatest = weight.abs().max().double_value(&[]);
    let slack = 2.0 * rounding(kind) * greatest * (k as f64).sqrt();
    assert_close(&y, &x.exact.linear(weight, Some(bias.exact)), kind, slack);
}

/// Each eight numbers along `dim` as an i32, whose lowest bits have number `order[0]` of them.
fn words(numbers: &Tensor, dim: i64, order: [i64; 8]) -> Tensor {
    let part = |place: usize| numbers.slice(dim, order[place], None, 8) * (1_i64 << (4 * place));
    let words = (1..8).fold(part(0), |sum, place| sum + part(place));
    moved(&words.to_kind(Kind::Int).contiguous())
}

const IN_ORDER: [i64; 8] = [0, 1, 2, 3, 4, 5, 6, 7];

proptest! {
    #![proptest_config(config(40))]

    #[test]
    fn gptq_and_awq(seed: u64, kind in half(), m in rows(), eights in 1..6_i64, format in 0..3,
                    (group, groups) in prop_oneof![(Just(32), 1..20_i64), (Just(128), 1..6_i64), (Just(296), Just(1))]) {
        let (mut random, n, k) = (Random(seed), 8 * eights, group * groups);
        let (numbers, zeros) = (random.whole(&[k, n], 16), random.whole(&[groups, n], 16));
        let scales = Input::of(random.values(&[groups, n], 0.1), Kind::Half);
        let spread = |it: &Tensor| it.repeat_interleave_self_int(group, 0, None);
        let weight = (&numbers - spread(&zeros)) * spread(&scales.exact);
        let g_idx = moved(&Tensor::from_slice(&Vec::from_iter((0..k).map(|col| (col / group) as i32))));
        let gptq = |zeros: Tensor, g_idx, format| {
            let (qweight, qzeros) = (words(&numbers, 0, IN_ORDER), words(&zeros, 1, IN_ORDER));
            Packed::from_gptq(&qweight, &qzeros, &scales.device, g_idx, format)
        };
        let awq = |it: &Tensor| words(it, 1, [0, 2, 4, 6, 1, 3, 5, 7]);
        let packed = match format {
            0 => gptq((&zeros - 1_i64).remainder(16), Some(&g_idx), Gptq::V1),
            1 => gptq(zeros, None, Gptq::V2),
            _ => Packed::from_awq(&awq(&numbers), &awq(&zeros), &scales.device),
        };
        assert_multiplies(&mut random, &packed.unwrap(), &weight.tr(), m, kind);
    }

    #[test]
    fn fp8(seed: u64, kind in half(), m in rows(), n in size(16, 300), k in size(128, 600), form in 0..3_usize) {
        let mut random = Random(seed);
        let bytes = random.values(&[n, k], 448.0).to_kind(Kind::Float8e4m3fn);
        let [down, across] = [[n, k], [1, k], [128, 128]][form];
        let shape = [(n + down - 1) / down, (k + across - 1) / across];
        let scales = Input::of(random.values(&shape, 1e-3), Kind::Float);
        let each = scales.exact.repeat_interleave_self_int(down, 0, None).repeat_interleave_self_int(across, 1, None);
        let weight = exact(&bytes) * each.narrow(0, 0, n).narrow(1, 0, k);
        let packed = Packed::from_fp8(&moved(&bytes), &scales.device).unwrap();
        assert_multiplies(&mut random, &packed, &weight, m, kind);
    }

    #[test]
    fn q8_0(seed: u64, kind in half(), m in rows(), n in size(16, 50), blocks in size(8, 26)) {
        let mut random = Random(seed);
        let scales = random.values(&[n, blocks, 1], 0.01).to_kind(Kind::Half);
        let numbers = (random.whole(&[n, blocks, 32], 256) - 128_i64).to_kind(Kind::Int8);
        let bytes = Tensor::cat(&[&scales, &numbers].map(|it| it.view_dtype(Kind::Uint8)), 2);
        let packed = Packed::from_gguf(&moved(&bytes.view([n, -1])), Gguf::Q8_0).unwrap();
        let weight = (exact(&numbers) * exact(&scales)).view([n, -1]);
        assert_multiplies(&mut random, &packed, &weight, m, kind);
    }
}

#[test]
fn every_8_bit_float_is_exact() {
    let bytes = Tensor::from_slice(&Vec::from_iter(0..=255_u8)).view([256, 1]);
    let floats = bytes.view_dtype(Kind::Float8e4m3fn);
    let packed = Packed::from_fp8(&moved(&floats), &filled(&[1, 1], 1.0, Kind::Float)).unwrap();
    for kind in HALVES {
        let y = ops::linear_packed(&filled(&[1], 1.0, kind), &packed, None).unwrap();
        assert_close(&y, &exact(&floats).view([256]), kind, 0.0);
    }
}

#[test]
fn each_gguf_type_has_its_size() {
    for (of, bytes, k) in [
        (Gguf::Q4_0, 18, 32),
        (Gguf::Q4_K, 144, 256),
        (Gguf::Q6_K, 210, 256),
    ] {
        let packed = Packed::from_gguf(&filled(&[3, 2 * bytes], 0.0, Kind::Uint8), of).unwrap();
        let y = ops::linear_packed(&filled(&[9, 2 * k], 1.0, Kind::Half), &packed, None);
        assert_all(&y.unwrap(), &[9, 3], 0.0);
        let short = filled(&[1, k], 1.0, Kind::Half);
        refused(
            ops::linear_packed(&short, &packed, None),
            &format!("[.., {}]", 2 * k),
        );
        refused(
            Packed::from_gguf(&filled(&[3, bytes + 1], 0.0, Kind::Uint8), of),
            "rows of whole",
        );
    }
}

#[test]
fn what_would_be_misread_is_refused() {
    let ints = |shape: &[i64]| filled(shape, 0.0, Kind::Int);
    let gptq = |groups, g_idx| {
        let scales = filled(&[groups, 8], 1.0, Kind::Half);
        Packed::from_gptq(
            &ints(&[8, 8]),
            &ints(&[groups, 1]),
            &scales,
            g_idx,
            Gptq::V1,
        )
    };
    let reordered = moved(&Tensor::from_slice(&[0, 1].repeat(32)));
    refused(gptq(2, Some(&reordered)), "desc_act");
    refused(gptq(4, None), "32 * groups");
    refused(gptq(0, None), "not empty");
    let floats = filled(&[4, 4], 0.0, Kind::Float8e4m3fn);
    refused(
        Packed::from_fp8(&floats, &filled(&[1, 4], 1.0, Kind::Float)),
        "across == 1",
    );
}
