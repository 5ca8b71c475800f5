//! `arange` against ATen's.

use tch_xpu::tch::{Device, Kind, Tensor};
use tch_xpu_ops as ops;

use crate::support::*;

/// ATen's 32- and 16-bit results round more than once, so its doubles are the reference.
fn check_reals(start: f64, end: f64, step: f64, kind: Kind) {
    let theirs = Tensor::f_arange_start_step(start, end, step, (Kind::Double, Device::Cpu));
    let ours = ops::arange_start_step(start, end, step, (kind, &xpu()));
    // Where the terms cancel, even a double has only this many digits left.
    let noise = 4.0 * f64::EPSILON * start.abs();
    let settle = |x: Tensor| download(&x).masked_fill(&download(&x).abs().le(noise), 0);
    let theirs = theirs.map(|x| settle(x.to_kind(kind)));
    assert_agrees(ours.map(settle), theirs, 1.0, (start, end, step, kind));
}

#[test]
fn whole_numbers_of_every_kind() {
    for_all(
        400,
        (-300..300_i64, -300..300_i64, -7..=7_i64, any_kind()),
        |(start, end, step, kind)| {
            let wide = if FLOATS.contains(&kind) {
                Kind::Double
            } else {
                kind
            };
            let theirs =
                with_scalar(|| Tensor::f_arange_start_step(start, end, step, (wide, Device::Cpu)));
            let ours = ops::arange_start_step(start, end, step, (kind, &xpu()));
            assert_agrees(ours, theirs.map(|x| x.to_kind(kind)), 0.0, "arange");
        },
    );
}

#[test]
fn fractions() {
    let kinds = proptest::sample::select(&FLOATS[..]);
    for_all(
        200,
        (-50.0..50.0, 0.0..2000.0, -0.3..0.3, kinds),
        |case: (f64, f64, f64, Kind)| {
            let (start, count, step, kind) = case;
            check_reals(start, start + count * step, step, kind);
        },
    );
    for (start, end, step) in [
        (-1.0, 1.0, 0.1),
        (1e-30, 5.0, 1.0),
        (0.0, 1.0, 1e60),
        (0.0, 1e39, 1e38),
    ] {
        check_reals(start, end, step, Kind::Float);
    }
}

#[test]
fn floats_are_rounded_once() {
    let (start, end, step) = (-123.456, 300.0, 0.001_234_567);
    let ours = ops::arange_start_step(start, end, step, (Kind::Float, &xpu())).unwrap();
    let wanted = Tensor::arange_start_step(start, end, step, (Kind::Double, Device::Cpu));
    let differing = download(&ours)
        .ne_tensor(&wanted.to_kind(Kind::Float))
        .sum(None);
    // The reference's own rounding shows near zero, and at a near tie.
    assert!(
        differing.int64_value(&[]) < 10,
        "{differing:?} of {:?}",
        ours.size()
    );
    let tenths = ops::arange_start_step(-1, 1, 0.1, (Kind::Float, &xpu())).unwrap();
    assert_eq!(reals(&tenths)[10], 0.0);
}

#[test]
fn integers_keep_their_low_bits_and_drop_fractions() {
    let xpu = xpu();
    let top = ops::arange_start(i64::MAX - 3, i64::MAX, (Kind::Int64, &xpu)).unwrap();
    assert_eq!(integers(&top), [i64::MAX - 3, i64::MAX - 2, i64::MAX - 1]);
    let whole = ops::arange_start_step(i64::MIN, i64::MAX, i64::MAX, (Kind::Int64, &xpu)).unwrap();
    assert_eq!(integers(&whole), [i64::MIN, -1, i64::MAX - 1]);
    for kind in [Kind::Int, Kind::Int64, Kind::Uint8] {
        let theirs = Tensor::f_arange_start_step(0.5, 9.7, 2.5, (kind, Device::Cpu));
        assert_agrees(
            ops::arange_start_step(0.5, 9.7, 2.5, (kind, &xpu)),
            theirs,
            0.0,
            kind,
        );
        assert_eq!(integers(&ops::arange(3, (kind, &xpu)).unwrap()), [0, 1, 2]);
        assert_eq!(ops::arange(0, (kind, &xpu)).unwrap().size(), [0]);
    }
}

#[test]
fn bad_ranges() {
    let xpu = xpu();
    let (reals, longs) = ((Kind::Float, &xpu), (Kind::Int64, &xpu));
    assert_refused(ops::arange(f64::INFINITY, reals), "finite bounds");
    assert_refused(
        ops::arange(-1, reals),
        "a step towards the end, found 0.0 to -1.0 by 1.0",
    );
    assert_refused(
        ops::arange_start_step(0, 1, f64::NAN, reals),
        "a step towards the end",
    );
    assert_refused(
        ops::arange_start_step(0, 1, 1e-300, reals),
        "fits in memory",
    );
    assert_refused(
        ops::arange_start_step(0, 4, 0.5, longs),
        "a step of at least 1",
    );
    assert_refused(ops::arange(1e30, longs), "fits Int64");
    assert_refused(ops::arange(4, (Kind::Bool, &xpu)), "found Bool");
}
