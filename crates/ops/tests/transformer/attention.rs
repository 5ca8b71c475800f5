//! Attention, for many queries and for one.

use proptest::prelude::*;
use tch_xpu::tch::{Device, Kind, Tensor};
use tch_xpu_ops as ops;

use crate::support::*;

fn reference(q: &Tensor, k: &Tensor, v: &Tensor, causal: bool, scale: f64) -> Tensor {
    let ((_, heads, queries, _), (_, kv_heads, keys, _)) = (q.size4().unwrap(), k.size4().unwrap());
    let [k, v] = [k, v].map(|t| t.repeat_interleave_self_int(heads / kv_heads, 1, None));
    let mut scores = q.matmul(&k.transpose(2, 3)) * scale;
    if causal {
        let later =
            Tensor::ones([queries, keys], (Kind::Bool, Device::Cpu)).triu(keys - queries + 1);
        scores = scores.masked_fill(&later, f64::NEG_INFINITY);
    }
    scores.softmax(-1, None).matmul(&v)
}

#[derive(Clone, Copy, Debug)]
enum Layout {
    Contiguous,
    /// As a projection leaves it.
    Transposed,
    /// The filled part of a cache whose other rows are NaN.
    Cache,
}

fn layout() -> impl Strategy<Value = Layout> {
    proptest::sample::select(&[Layout::Contiguous, Layout::Transposed, Layout::Cache][..])
}

fn laid_out(values: Tensor, kind: Kind, layout: Layout) -> Input {
    let device = match layout {
        Layout::Contiguous => return Input::of(values, kind),
        Layout::Transposed => Input::of(values.transpose(1, 2), kind)
            .device
            .transpose(1, 2),
        Layout::Cache => {
            let cache = Input::of(values.pad([0, 0, 1, 5], "constant", f64::NAN), kind);
            cache.device.narrow(2, 1, values.size()[2])
        }
    };
    Input {
        device,
        exact: exact(&values.to_kind(kind)),
    }
}

proptest! {
    #![proptest_config(config(100))]

    #[test]
    fn any_lengths_and_layouts(
        seed: u64, kind in half(), wide: bool, causal: bool,
        (batch, kv_heads, sharing) in (1..3_i64, 1..3_i64, prop_oneof![4 => 1..4_i64, 1 => Just(9)]),
        queries in prop_oneof![Just(1), size(16, 60), size(128, 150)], keys in size(32, 300),
        layouts in [layout(), layout(), layout()],
        scale in prop_oneof![Just(None), Just(Some(0.5))],
    ) {
        let size = if wide { 128 } else { 64 };
        let queries = if causal { queries.min(keys) } else { queries };
        let mut random = Random(seed);
        let mut input = |heads, length, bound, layout| {
            laid_out(random.values(&[batch, heads, length, size], bound), kind, layout)
        };
        let q = input(kv_heads * sharing, queries, 2.0, layouts[0]);
        let k = input(kv_heads, keys, 2.0, layouts[1]);
        let v = input(kv_heads, keys, 1.0, layouts[2]);

        let out = if causal && queries < keys {
            ops::attention_over_cache(&q.device, &k.device, &v.device, scale)
        } else {
            ops::attention(&q.device, &k.device, &v.device, causal, scale)
        }.unwrap();
        let scale = scale.unwrap_or((size as f64).powf(-0.5));
        let expected = reference(&q.exact, &k.exact, &v.exact, causal, scale);
        // The weights are rounded to `kind` too, and the values are at most 1.
        assert_close(&out, &expected, kind, rounding(kind));
        match layouts[0] {
            Layout::Transposed => assert!(out.transpose(1, 2).is_contiguous()),
            _ => assert!(out.is_contiguous()),
        }
    }
}

/// Each kind and head size, with one query and with several.
fn kernels() -> impl Iterator<Item = (Kind, i64, i64)> {
    let shapes = [(1, 64), (1, 128), (20, 64), (20, 128)];
    HALVES
        .into_iter()
        .flat_map(move |kind| shapes.map(|(queries, size)| (kind, queries, size)))
}

/// The sum before its division, 128000, is beyond f16.
#[test]
fn equal_weights_on_large_values() {
    for (kind, queries, size) in kernels() {
        let q = filled(&[1, 2, queries, size], 0.0, kind);
        let [k, v] = [1.0, 1000.0].map(|value| filled(&[1, 2, 128, size], value, kind));
        assert_all(
            &ops::attention(&q, &k, &v, false, None).unwrap(),
            &q.size(),
            1000.0,
        );
    }
}

/// The rest of the step reads as keys of zeros, whose scores would be far above the real one.
#[test]
fn one_key_gives_its_value() {
    for (kind, queries, size) in kernels() {
        let q = filled(&[1, 2, queries, size], 3.0, kind);
        let [k, v] = [-3.0, 1.0].map(|value| filled(&[1, 1, 1, size], value, kind));
        assert_all(
            &ops::attention(&q, &k, &v, false, None).unwrap(),
            &q.size(),
            1.0,
        );
    }
}

/// Each step brings a new maximum, and the scores reach 10^10.
#[test]
fn huge_rising_scores_choose_the_last_key() {
    for (kind, queries, size) in kernels() {
        let rising = Tensor::arange(200, (Kind::Double, Device::Cpu)).view([1, 1, 200, 1]);
        let v = rising.repeat([1, 1, 1, size]);
        let (k, v) = (
            Input::of(&v * 256.0, kind).device,
            Input::of(v, kind).device,
        );
        let q = filled(&[1, 1, queries, size], 32768.0, kind);
        for scale in [None, Some(1e30)] {
            let out = ops::attention(&q, &k, &v, false, scale).unwrap();
            assert_all(&out, &q.size(), 199.0);
        }
    }
}

/// Each weight but the first is rounded, all the same way. They must be summed as rounded too.
#[test]
fn equal_values_give_that_value_whatever_the_weights() {
    for (kind, queries, size) in kernels() {
        let q = Input::of(Random(2).values(&[1, 4, queries, size], 1.0), kind).device;
        let k = Tensor::zeros([1, 1, 200, size], (Kind::Double, Device::Cpu));
        let _ = k.narrow(2, 0, 1).fill_(1.0);
        let (k, v) = (
            Input::of(k, kind).device,
            filled(&[1, 1, 200, size], 0.99609375, kind),
        );
        let out = ops::attention(&q, &k, &v, false, None).unwrap();
        assert_all(&out, &q.size(), 0.99609375);
    }
}

#[test]
fn decoding_over_a_growing_cache_gives_the_rows_of_the_whole() {
    let mut random = Random(7);
    let [q, k, v] = [6, 2, 2].map(|n| Input::of(random.values(&[1, n, 1100, 64], 2.0), Kind::Half));
    let whole = reference(&q.exact, &k.exact, &v.exact, true, 0.125);
    for length in [1, 8, 9, 33, 1024, 1025, 1100] {
        let [k, v] = [&k, &v].map(|cache| cache.device.narrow(2, 0, length));
        let newest = q.device.narrow(2, length - 1, 1);
        let out = ops::attention_over_cache(&newest, &k, &v, None).unwrap();
        assert_close(
            &out,
            &whole.narrow(2, length - 1, 1),
            Kind::Half,
            rounding(Kind::Half),
        );
    }
}

#[test]
fn no_queries_give_an_empty_result() {
    for (batch, queries) in [(1, 0), (0, 3)] {
        let q = filled(&[batch, 2, queries, 64], 1.0, Kind::Half);
        let k = filled(&[batch, 2, 3, 64], 1.0, Kind::Half);
        assert_eq!(
            ops::attention_over_cache(&q, &k, &k, None).unwrap().size(),
            q.size()
        );
    }
}
