//! Attention over a paged cache, and the writing of that cache.

use std::num::NonZeroU32;

use proptest::prelude::*;
use tch_xpu::tch::{Device, Kind, Tensor};
use tch_xpu_ops::{self as ops, PagedOptions, Sequences};

use crate::support::*;

const FP8: Kind = Kind::Float8e4m3fn;

fn ints(numbers: impl IntoIterator<Item = i64>) -> Tensor {
    moved(&Tensor::from_slice(&Vec::from_iter(numbers)).to_kind(Kind::Int))
}

/// For one sequence: `q` is `[queries, heads, size]`, and `k` and `v` are `[keys, kv_heads, size]`.
fn reference(q: &Tensor, k: &Tensor, v: &Tensor, window: i64) -> Tensor {
    let ((queries, heads, size), (keys, kv_heads, _)) = (q.size3().unwrap(), k.size3().unwrap());
    let [k, v] = [k, v].map(|it| {
        it.repeat_interleave_self_int(heads / kv_heads, 1, None)
            .transpose(0, 1)
    });
    let scores = q.transpose(0, 1).matmul(&k.transpose(1, 2)) / (size as f64).sqrt();
    let seen = Tensor::ones([queries, keys], (Kind::Bool, Device::Cpu));
    let seen = seen.tril(keys - queries).triu(keys - queries - window + 1);
    let scores = scores.masked_fill(&seen.logical_not(), f64::NEG_INFINITY);
    scores.softmax(-1, None).matmul(&v).transpose(0, 1)
}

/// The queries of a sequence, and its earlier keys.
fn sequence() -> impl Strategy<Value = (i64, i64)> {
    let queries = prop_oneof![1 => Just(0), 4 => Just(1), 3 => size(16, 40), 1 => size(128, 150)];
    (queries, prop_oneof![Just(0), size(16, 100), size(128, 400)])
}

proptest! {
    #![proptest_config(config(80))]

    #[test]
    fn any_batch(
        seed: u64, kind in half(), is_fp8: bool, size in proptest::sample::select(&[64_i64, 96, 128, 256][..]),
        (kv_heads, sharing) in (1..4_i64, prop_oneof![4 => 1..3_i64, 1 => Just(9)]),
        block_size in proptest::sample::select(&[16_i64, 32, 48, 192][..]),
        all in proptest::collection::vec(sequence(), 1..4), padding in 0..3_i64,
        window in proptest::option::of(1..200_i64), heads_first: bool,
    ) {
        let (mut random, heads) = (Random(seed), kv_heads * sharing);
        let columns = all.iter().map(|it| (it.0 + it.1) / block_size + 1).max().unwrap();
        let blocks = all.len() as i64 * columns;
        let table = random.values(&[blocks], 1.0).argsort(0, false).view([-1, columns]);
        // What no query sees is NaN.
        let stored = if is_fp8 { FP8 } else { kind };
        let both = match heads_first {
            true => filled(&[blocks, 2, kv_heads, block_size, size], f64::NAN, stored).transpose(2, 3),
            false => filled(&[blocks, 2, block_size, kv_heads, size], f64::NAN, stored),
        };
        let [mut keys, mut values] = [0, 1].map(|it| both.select(1, it));
        let kv_scales = is_fp8.then_some([0.5, 0.0078125]);

        let tokens = all.iter().map(|it| it.0).sum::<i64>() + padding;
        let packed = Input::of(random.values(&[tokens, heads + 2, size], 2.0), kind);
        let (mut starts, mut expected) = (vec![0], Vec::new());
        for (index, &(queries, earlier)) in all.iter().enumerate() {
            let (length, row) = (queries + earlier, table.get(index as i64));
            let [k, v] = [2.0, 1.0].map(|bound| Input::of(random.values(&[length, kv_heads, size], bound), kind));
            let first = (earlier + 1 - window.unwrap_or(1000)).max(0) / 16 * 16;
            let slot = |key| match key < first {
                true => -1,
                false => row.int64_value(&[key / block_size]) * block_size + key % block_size,
            };
            let slots = moved(&Tensor::from_slice(&Vec::from_iter((0..length).map(slot))));
            ops::reshape_and_cache_flash(&k.device, &v.device, &mut keys, &mut values, &slots, kv_scales).unwrap();
            let _ = row.narrow(0, 0, first / block_size).fill_(-1);
            let [k, v] = [(k, 0), (v, 1)].map(|(it, which)| {
                let scale = kv_scales.map_or(1.0, |scales| f64::from(scales[which]));
                exact(&(it.exact / scale).to_kind(stored)) * scale
            });
            let q = packed.exact.narrow(0, starts[index], queries).narrow(1, 0, heads);
            expected.push(reference(&q, &k, &v, window.unwrap_or(1000)));
            starts.push(starts[index] + queries);
        }
        expected.push(Tensor::zeros([padding, heads, size], (Kind::Double, Device::Cpu)));

        let sequences = Sequences {
            block_table: &moved(&table.to_kind(Kind::Int)),
            query_starts: &ints(starts),
            lengths: &ints(all.iter().map(|it| it.0 + it.1)),
        };
        let window = window.and_then(|it| NonZeroU32::new(it as u32));
        let options = PagedOptions { window, kv_scales, scale: None };
        let out = ops::paged_attention(&packed.device.narrow(1, 0, heads), &keys, &values, sequences, options);
        assert_close(&out.unwrap(), &Tensor::cat(&expected, 0), kind, rounding(kind));
    }
}

#[test]
fn every_half_is_rounded_as_torch_does_but_stops_at_448() {
    let bits = Tensor::from_slice(&Vec::from_iter(i16::MIN..=i16::MAX)).view([16, 32, 128]);
    for kind in HALVES {
        let all = bits.view_dtype(kind);
        let [mut keys, mut values] = [(); 2].map(|()| filled(&[1, 16, 32, 128], 0.0, FP8));
        let (new, slots) = (
            moved(&all),
            moved(&Tensor::from_slice(&Vec::from_iter(0..16_i64))),
        );
        ops::reshape_and_cache_flash(&new, &new, &mut keys, &mut values, &slots, None).unwrap();
        let expected = exact(&exact(&all).clamp(-448, 448).to_kind(FP8));
        assert_close(&exact(&keys).get(0), &expected, Kind::Double, 0.0);
    }
}

#[test]
fn a_wrong_table_gives_nan_for_its_sequence_alone() {
    let cases = [FP8, Kind::Half]
        .into_iter()
        .flat_map(|it| [(it, 1), (it, 3)]);
    for (stored, queries) in cases {
        let cache = filled(&[4, 16, 1, 64], 1.0, stored);
        let query = filled(&[2 * queries, 2, 64], 1.0, Kind::Half);
        for (block, length) in [
            (4, 20),
            (-1, 20),
            (i32::MAX.into(), 20),
            (0, 33),
            (0, 0),
            (0, -5),
        ] {
            let sequences = Sequences {
                block_table: &ints([1, block, 2, 3]).view([2, 2]),
                query_starts: &ints([0, queries, 2 * queries]),
                lengths: &ints([length, 32]),
            };
            let out =
                ops::paged_attention(&query, &cache, &cache, sequences, PagedOptions::default());
            let out = exact(&out.unwrap()).chunk(2, 0);
            assert!(
                values(&out[0]).iter().all(|it| it.is_nan()),
                "{block} {length}"
            );
            assert_all(&out[1], &[queries, 2, 64], 1.0);
        }
    }
}

#[test]
fn limits() {
    let attend = |size, block_size, stored, scale| {
        let cache = filled(&[1, block_size, 1, size], 1.0, stored);
        let sequences = Sequences {
            block_table: &ints([0]).view([1, 1]),
            query_starts: &ints([0, 1]),
            lengths: &ints([1]),
        };
        let options = PagedOptions {
            scale,
            ..PagedOptions::default()
        };
        ops::paged_attention(
            &filled(&[1, 1, size], 1.0, Kind::Half),
            &cache,
            &cache,
            sequences,
            options,
        )
    };
    refused(attend(160, 16, Kind::Half, None), "size == 256");
    refused(attend(64, 8, Kind::Half, None), "block_size % 16 == 0");
    refused(attend(64, 16, Kind::BFloat16, None), "the queries' dtype");
    for scale in [0.0, -1.0, f32::NAN] {
        refused(
            attend(64, 16, Kind::Half, Some(scale)),
            "from 1e-30 to 1e30",
        );
    }
}
