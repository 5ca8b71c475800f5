//! Scans against ATen's.

use tch_xpu::tch::{Device, Kind, Tensor};
use tch_xpu_ops as ops;

use crate::cases::*;
use crate::support::Values::Tame;
use crate::support::*;

const EPSILON: f64 = f32::EPSILON as f64;
const DOUBLE: Kind = Kind::Double;

fn check_cumsum(spec: &Spec, dim: i64, kind: Option<Kind>) {
    let x = summable(spec, kind);
    let exact = |kind| {
        let x = doubles(&x.theirs, kind);
        (
            x.cumsum(dim, DOUBLE),
            x.abs().cumsum(dim, DOUBLE) * (4.0 * EPSILON),
        )
    };
    let (ours, theirs) = (
        ops::cumsum(&x.ours, dim, kind),
        x.theirs.f_cumsum(dim, kind),
    );
    assert_accurate(ours, theirs, exact, (spec, dim, kind));
}

/// ATen refuses to give bools only when it has something to compute.
fn any_kind_of_number() -> impl proptest::strategy::Strategy<Value = Option<Kind>> {
    use proptest::strategy::Strategy;
    any_result_kind().prop_map(|kind| kind.filter(|&kind| kind != Kind::Bool))
}

#[test]
fn cumsum() {
    let cases = (any_input_and_dim(), any_kind_of_number());
    for_all(500, cases, |((spec, dim), kind)| {
        check_cumsum(&spec, dim, kind)
    });
}

#[test]
fn cumprod() {
    let cases = (any_input_and_dim(), any_kind_of_number());
    for_all(300, cases, |((spec, dim), kind)| {
        let x = multipliable(&spec, kind);
        let exact = |kind| {
            let exact = doubles(&x.theirs, kind).cumprod(dim, DOUBLE);
            (exact.copy(), exact.abs() * EPSILON)
        };
        let ours = ops::cumprod(&x.ours, dim, kind);
        assert_accurate(ours, x.theirs.f_cumprod(dim, kind), exact, "cumprod");
    });
}

#[test]
fn cumsums_of_every_kind_along_and_across_ragged_and_misaligned_tiles() {
    for kind in KINDS {
        for (columns, offset) in [(576, 0), (555, 1)] {
            let spec = Spec {
                offset,
                ..Spec::contiguous(kind, &[70, columns], 1)
            };
            for dim in [0, 1] {
                check_cumsum(&spec, dim, None);
                check_cumsum(&spec, dim, Some(kind).filter(|&kind| kind != Kind::Bool));
            }
        }
    }
}

#[test]
fn cumsum_of_4097_ones_ends_at_4097() {
    for kind in [Kind::Float, Kind::Int, Kind::Int64, Kind::Uint8, Kind::Bool] {
        let ones = upload(&Tensor::ones([4097], (kind, Device::Cpu)));
        let sums = ops::cumsum(&ones, 0, None).unwrap();
        assert_eq!(integers(&sums), (1..=4097).collect::<Vec<_>>());
    }
    for kind in [Kind::Half, Kind::BFloat16] {
        let ones = upload(&Tensor::ones([4097], (kind, Device::Cpu)));
        assert_eq!(
            reals(&ops::cumsum(&ones, 0, Kind::Float).unwrap())[4096],
            4097.0
        );
        // The nearest that these kinds have.
        assert_eq!(reals(&ops::cumsum(&ones, 0, None).unwrap())[4096], 4096.0);
    }
}

#[test]
fn long_cumsums_stay_accurate() {
    let positive = values(Kind::Float, 1_200_002, Tame, 9).abs() + 0.1;
    for step in [1, 2] {
        let every = |x: &Tensor| x.slice(0, None, None, step);
        let exact = every(&positive).cumsum(0, DOUBLE).to_kind(Kind::Float);
        let ours = ops::cumsum(&every(&upload(&positive)), 0, None).unwrap();
        assert_close(&ours, &exact, 4.0, step);
    }
}

#[test]
fn a_special_value_changes_only_what_follows() {
    for special in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0] {
        for (length, place) in [(5, 2), (700, 300), (4099, 31), (4099, 2048)] {
            let theirs = Tensor::ones([length], (Kind::Float, Device::Cpu));
            let _ = theirs.get(place).fill_(special);
            let (ours, what) = (upload(&theirs), (special, place));
            assert_agrees(
                ops::cumsum(&ours, 0, None),
                theirs.f_cumsum(0, None),
                0.0,
                what,
            );
            assert_agrees(
                ops::cumprod(&ours, 0, None),
                theirs.f_cumprod(0, None),
                0.0,
                what,
            );
        }
    }
}

#[test]
fn a_run_of_a_product_may_leave_the_range_of_floats() {
    let after_zero = [&[0.0_f32][..], &[1e30; 999]].concat();
    let and_back = [[1e30_f32; 4], [1e-30; 4], [1e-40, 3e38, 1e-20, 1e20]].concat();
    for factors in [after_zero, and_back.repeat(30)] {
        let theirs = Tensor::from_slice(&factors);
        let ours = ops::cumprod(&upload(&theirs), 0, None);
        assert_agrees(ours, theirs.f_cumprod(0, None), 1.0, "cumprod");
    }
}

#[test]
fn more_dims_than_a_kernel_takes() {
    check_cumsum(&many_dims(Kind::Int), 5, None);
}
