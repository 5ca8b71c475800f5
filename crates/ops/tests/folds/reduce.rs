//! Reductions against ATen's.

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use tch_xpu::tch::{Device, Kind, Tensor};
use tch_xpu_ops as ops;

use crate::cases::*;
use crate::support::Values::{Tame, Wild};
use crate::support::*;

const EPSILON: f64 = f32::EPSILON as f64;
const DOUBLE: Kind = Kind::Double;

/// A tensor, some of its dims in any order and from either end, and `keepdim`.
pub fn any_reduction<K: Strategy<Value = Kind> + Clone>(
    kinds: K,
) -> impl Strategy<Value = (Spec, Option<Vec<i64>>, bool)> {
    any_input(kinds).prop_flat_map(|spec| {
        let rank = spec.sizes.len().max(1) as i64;
        let dims = subsequence((0..rank).collect::<Vec<_>>(), 0..=rank as usize).prop_shuffle();
        let dims = (dims, 0..=1_i64)
            .prop_map(move |(dims, back)| dims.iter().map(|dim| dim - back * rank).collect());
        (
            Just(spec),
            proptest::option::weighted(0.9, dims),
            any::<bool>(),
        )
    })
}

fn check_sum_and_mean(spec: &Spec, dims: Option<&[i64]>, keep: bool, kind: Option<Kind>) {
    let (x, what) = (summable(spec, kind), (spec, dims, keep, kind));
    let bounded = |reduce: &dyn Fn(Tensor) -> Tensor, kind| {
        let x = doubles(&x.theirs, kind);
        let slack = reduce(x.abs()) * (8.0 * EPSILON);
        (reduce(x), slack)
    };
    assert_accurate(
        ops::sum_dim_intlist(&x.ours, dims, keep, kind),
        x.theirs.f_sum_dim_intlist(dims, keep, kind),
        |kind| bounded(&|x| x.sum_dim_intlist(dims, keep, DOUBLE), kind),
        ("sum", what),
    );
    assert_accurate(
        ops::mean_dim(&x.ours, dims, keep, kind),
        x.theirs.f_mean_dim(dims, keep, kind),
        |kind| bounded(&|x| x.mean_dim(dims, keep, DOUBLE), kind),
        ("mean", what),
    );
}

#[test]
fn sum_and_mean() {
    let cases = (any_reduction(any_kind()), any_result_kind());
    for_all(500, cases, |((spec, dims, keep), kind)| {
        check_sum_and_mean(&spec, dims.as_deref(), keep, kind);
    });
}

#[test]
fn sums_of_every_kind_along_and_across_ragged_and_misaligned_tiles() {
    for kind in KINDS {
        for (columns, offset) in [(192, 0), (203, 1)] {
            let spec = Spec {
                offset,
                ..Spec::contiguous(kind, &[150, columns], 1)
            };
            for dims in [&[0][..], &[1], &[0, 1]] {
                check_sum_and_mean(&spec, Some(dims), false, None);
                check_sum_and_mean(&spec, Some(dims), false, Some(Kind::Float));
            }
        }
    }
}

#[test]
fn var_and_std() {
    let cases = (
        any_reduction(select(&FLOATS[..])),
        select(&[0.0, 1.0, 2.5][..]),
    );
    for_all(300, cases, |((spec, dims, keep), correction)| {
        let (x, dims) = (spec.make(Tame), dims.as_deref());
        // Without degrees of freedom ATen prints a warning, so those cases stand apart.
        let results = x.theirs.sum_dim_intlist(dims, false, None).numel().max(1);
        if (x.theirs.numel() / results) as f64 <= correction {
            return;
        }
        let exact = x.theirs.to_kind(DOUBLE);
        let bounded = |exact: Tensor| (exact.copy(), exact * (32.0 * EPSILON));
        assert_accurate(
            ops::var_correction(&x.ours, dims, correction, keep),
            x.theirs.f_var_correction(dims, correction, keep),
            |_| bounded(exact.var_correction(dims, correction, keep)),
            "var",
        );
        assert_accurate(
            ops::std_correction(&x.ours, dims, correction, keep),
            x.theirs.f_std_correction(dims, correction, keep),
            |_| bounded(exact.std_correction(dims, correction, keep)),
            "std",
        );
    });
}

#[test]
fn var_without_degrees_of_freedom() {
    let x = on_device(&[1.0_f32, 3.0]);
    let var = |count, less| {
        reals(&ops::var_correction(&x.narrow(0, 0, count), 0, less, false).unwrap())[0]
    };
    assert!(var(0, 0).is_nan() && var(0, 1).is_nan() && var(1, 1).is_nan());
    assert_eq!(
        [var(1, 0), var(2, 2), var(2, 5)],
        [0.0, f64::INFINITY, f64::INFINITY]
    );
    assert_eq!(
        ops::var_dim(&x.narrow(0, 0, 0).view([0, 3]), 1, true, true)
            .unwrap()
            .size(),
        [0, 1]
    );
}

#[test]
fn prod() {
    let cases = (any_input_and_dim(), any::<bool>(), any_result_kind());
    for_all(300, cases, |((spec, dim), keep, kind)| {
        let x = multipliable(&spec, kind);
        let bounded = |exact: Tensor| (exact.copy(), exact.abs() * (512.0 * EPSILON));
        assert_accurate(
            ops::prod_dim_int(&x.ours, dim, keep, kind),
            x.theirs.f_prod_dim_int(dim, keep, kind),
            |kind| bounded(doubles(&x.theirs, kind).prod_dim_int(dim, keep, DOUBLE)),
            "over a dim",
        );
        assert_accurate(
            ops::prod(&x.ours, kind),
            x.theirs.f_prod(kind),
            |kind| bounded(doubles(&x.theirs, kind).prod(DOUBLE)),
            "over all",
        );
    });
}

/// Wild floats have a NaN in nearly every long line, which would hide all else.
fn any_values() -> impl Strategy<Value = Values> {
    select(&[Tame, Wild][..])
}

#[test]
fn amax_and_amin() {
    let cases = (any_reduction(any_kind()), any_values());
    for_all(400, cases, |((spec, dims, keep), values)| {
        let (Pair { ours, theirs, .. }, dims) = (spec.make(values), &dims.unwrap_or_default()[..]);
        assert_agrees(
            ops::amax(&ours, dims, keep),
            theirs.f_amax(dims, keep),
            0.0,
            "amax",
        );
        assert_agrees(
            ops::amin(&ours, dims, keep),
            theirs.f_amin(dims, keep),
            0.0,
            "amin",
        );
        assert_agrees(ops::max(&ours), theirs.f_max(), 0.0, "max");
        assert_agrees(ops::min(&ours), theirs.f_min(), 0.0, "min");
    });
}

#[test]
fn argmax_and_argmin() {
    let cases = (any_input_and_dim(), any::<[bool; 2]>(), any_values());
    for_all(400, cases, |((spec, dim), [flat, keep], values)| {
        let (Pair { ours, theirs, .. }, dim) = (spec.make(values), (!flat).then_some(dim));
        assert_same(
            ops::argmax(&ours, dim, keep),
            theirs.f_argmax(dim, keep),
            "argmax",
        );
        assert_same(
            ops::argmin(&ours, dim, keep),
            theirs.f_argmin(dim, keep),
            "argmin",
        );
    });
}

#[test]
fn any_and_all() {
    for_all(300, any_reduction(any_kind()), |(spec, dims, keep)| {
        let dims = dims.as_deref();
        // A few elements decide, or nearly every answer would be the same.
        for rare_is_zero in [false, true] {
            let mut x = spec.make(Wild);
            let (wild, count) = (x.storages[1].copy(), x.storages[1].numel() as i64);
            let is_rare = values(Kind::Int, count, Tame, !spec.seed).gt(96);
            let sparse = match rare_is_zero {
                true => wild.masked_fill(&wild.eq(0), 1).masked_fill(&is_rare, 0),
                false => wild.masked_fill(&is_rare.logical_not(), 0),
            };
            x.storages.iter_mut().for_each(|x| x.copy_(&sparse));
            let Pair { ours, theirs, .. } = x;
            assert_same(
                ops::any_dims(&ours, dims, keep),
                theirs.f_any_dims(dims, keep),
                "any",
            );
            assert_same(
                ops::all_dims(&ours, dims, keep),
                theirs.f_all_dims(dims, keep),
                "all",
            );
        }
    });
}

#[test]
fn the_short_forms() {
    let Pair { ours, theirs, .. } = Spec::contiguous(Kind::Float, &[3, 4], 3).make(Tame);
    let cases = [
        (ops::sum(&ours, None), theirs.sum(None)),
        (ops::mean(&ours, Kind::Half), theirs.mean(Kind::Half)),
        (ops::var(&ours, true), theirs.var(true)),
        (ops::std(&ours, false), theirs.std(false)),
        (
            ops::var_dim(&ours, [1], false, true),
            theirs.var_dim(1, false, true),
        ),
        (
            ops::std_dim(&ours, 0, true, false),
            theirs.std_dim(0, true, false),
        ),
        (ops::any(&ours), theirs.any()),
        (ops::all(&ours), theirs.all()),
        (ops::any_dim(&ours, 0, true), theirs.any_dim(0, true)),
        (ops::all_dim(&ours, -1, false), theirs.all_dim(-1, false)),
    ];
    for (number, (ours, theirs)) in cases.into_iter().enumerate() {
        assert_close(&ours.unwrap(), &theirs, 16.0, number);
    }
}

#[test]
fn one_special_value_decides_wherever_it_lies() {
    for special in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
        for place in [0, 63, 64, 1500, 4095, 4098] {
            let theirs = Tensor::ones([4099], (Kind::Float, Device::Cpu));
            let _ = theirs.get(place).fill_(special);
            let (ours, what) = (upload(&theirs), (special, place));
            assert_agrees(ops::sum(&ours, None), theirs.f_sum(None), 0.0, what);
            assert_agrees(ops::prod(&ours, None), theirs.f_prod(None), 0.0, what);
            assert_agrees(ops::var(&ours, true), theirs.f_var(true), 0.0, what);
            assert_agrees(ops::max(&ours), theirs.f_max(), 0.0, what);
            assert_agrees(ops::min(&ours), theirs.f_min(), 0.0, what);
            assert_same(
                ops::argmax(&ours, 0, false),
                theirs.f_argmax(0, false),
                what,
            );
            assert_same(
                ops::argmin(&ours, 0, false),
                theirs.f_argmin(0, false),
                what,
            );
        }
    }
}

#[test]
fn long_sums_stay_accurate() {
    let count = 3_000_001;
    let tenths = upload(&Tensor::full([count], 0.1, (Kind::Float, Device::Cpu)));
    let exact = Tensor::from((f64::from(0.1_f32) * count as f64) as f32);
    assert_close(&ops::sum(&tenths, None).unwrap(), &exact, 4.0, "tiles");
    let expanded = tenths.get(0).expand([count], false);
    assert_close(&ops::sum(&expanded, None).unwrap(), &exact, 4.0, "elements");
    // In its own kind, a sum of ones would stop at 2,048, or at 256.
    for kind in [Kind::Half, Kind::BFloat16] {
        let ones = upload(&Tensor::ones([1 << 15], (kind, Device::Cpu)));
        assert_eq!(reals(&ops::sum(&ones, None).unwrap()), [32768.0]);
    }
}

#[test]
fn a_small_variance_survives_a_large_mean() {
    let x = values(Kind::Float, 200_000, Tame, 5) / 1000 + 10_000;
    let exact = x.to_kind(DOUBLE).var(true).to_kind(Kind::Float);
    assert_close(&ops::var(&upload(&x), true).unwrap(), &exact, 16.0, "var");
    assert_eq!(
        reals(&ops::var(&on_device(&[0.1_f32; 5000]), true).unwrap()),
        [0.0]
    );
}

#[test]
fn a_spread_of_any_size_has_its_std() {
    let unit = values(Kind::Float, 3000, Tame, 6).to_kind(DOUBLE);
    let unit = &unit / unit.abs().max();
    for exponent in (-120..=127).step_by(13) {
        let wide = &unit * 2_f64.powi(exponent) * 1.99;
        for x in [wide.relu(), &wide / 1000 + 2_f64.powi(exponent), wide] {
            let (x, what) = (x.to_kind(Kind::Float), format!("near 2^{exponent}"));
            let (ours, exact) = (upload(&x), x.to_kind(DOUBLE));
            let found = [ops::std(&ours, true), ops::var(&ours, true)];
            for (found, exact) in found.into_iter().zip([exact.std(true), exact.var(true)]) {
                let (found, wanted) = (reals(&found.unwrap())[0], exact.double_value(&[]));
                let is_near = (found - wanted).abs() <= wanted * 32.0 * EPSILON + 1e-44;
                assert!(
                    is_near || found == f64::from(wanted as f32),
                    "{what}: {found}, {wanted}"
                );
            }
        }
    }
}

#[test]
fn more_dims_than_a_kernel_takes() {
    let spec = many_dims(Kind::Int);
    for dims in [&[4][..], &[0, 2, 4, 6, 8, 10], &[]] {
        check_sum_and_mean(&spec, Some(dims), false, None);
    }
    let Pair { ours, theirs, .. } = spec.make(Tame);
    assert_same(
        ops::argmax(&ours, None, false),
        theirs.f_argmax(None, false),
        "argmax",
    );
}

#[test]
fn long_rows_give_their_first_extreme() {
    let xpu = tch_xpu_testing::xpu();
    for kind in [Kind::Float, Kind::BFloat16, Kind::Int64, Kind::Uint8] {
        for columns in [128, 1000, 9001] {
            let x = Tensor::randint(50, [9, columns], (kind, Device::Cpu));
            let _ = x.get(0).fill_(3);
            if x.is_floating_point() {
                let _ = x.get(1).fill_(f64::NEG_INFINITY);
                let _ = x.get(2).slice(0, 70, None, 19).fill_(f64::NAN);
            }
            let ours = tch_xpu::XpuTensor::to_xpu(&x, &xpu).unwrap();
            for dim in [Some(1), None] {
                let what = (kind, columns, dim);
                assert_same(ops::argmax(&ours, dim, false), x.f_argmax(dim, false), what);
                assert_same(ops::argmin(&ours, dim, false), x.f_argmin(dim, false), what);
            }
        }
    }
}
