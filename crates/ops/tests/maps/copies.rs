//! Casting copies and fills against ATen's.

use proptest::sample::select;
use tch_xpu::tch::{Device, Kind, Tensor};
use tch_xpu_ops as ops;

use crate::operators::{TILES_AND_REST, for_tch, numbers};
use crate::outputs::{assert_written, target_and_source};
use crate::support::Values::{Tame, Wild};
use crate::support::*;

/// A float beyond an integer's range has no defined conversion.
fn convertible(from: Kind, to: Kind) -> Values {
    let truncates = FLOATS.contains(&from) && !FLOATS.contains(&to) && to != Kind::Bool;
    if truncates { Tame } else { Wild }
}

#[test]
fn copy_between_any_strides_and_kinds() {
    for_all(400, target_and_source(), |(target, source)| {
        let source = source.make(convertible(source.kind, target.kind));
        let mut x = target.make(Wild);
        let (ours, theirs) = (
            ops::copy_(&mut x.ours, &source.ours),
            x.theirs.f_copy_(&source.theirs),
        );
        assert_written(&x, ours, theirs, 0.0);
    });
}

#[test]
fn to_kind_and_contiguous() {
    let check = |spec: Spec, kind: Kind| {
        let x = spec.make(convertible(spec.kind, kind));
        assert_agrees(
            ops::to_kind(&x.ours, kind),
            x.theirs.f_to_kind(kind),
            0.0,
            &spec,
        );
        let dense = ops::contiguous(&x.ours).unwrap();
        assert!(dense.is_contiguous());
        assert_close(&dense, &x.theirs, 0.0, "contiguous");
    };
    for_all(200, (any_tensor(), any_kind()), |(spec, kind)| {
        check(spec, kind)
    });
    for (from, to) in KINDS.into_iter().flat_map(|a| KINDS.map(|b| (a, b))) {
        check(Spec::contiguous(from, &[TILES_AND_REST], 1), to);
    }
}

#[test]
fn every_16_bit_float_is_copied_bit_for_bit_and_every_tie_rounds_to_even() {
    let bits = Tensor::arange_start(-32768, 32768, (Kind::Int16, Device::Cpu));
    for kind in [Kind::Half, Kind::BFloat16] {
        let all = bits.view_dtype(kind);
        let wide = all.to_kind(Kind::Float);
        let ties = wide.narrow(0, 0, 65535) / 2 + wide.narrow(0, 1, 65535) / 2;
        // A step of 1 takes the ESIMD kernel, and one of 2 the plain one.
        for step in [1, 2] {
            let spaced = |x: &Tensor| upload(&Tensor::stack(&vec![x; step], 1)).select(1, 0);
            let mut copy = xpu().empty([65536], kind).unwrap();
            ops::copy_(&mut copy, &spaced(&all)).unwrap();
            assert!(download(&copy).view_dtype(Kind::Int16).equal(&bits));
            assert_close(
                &ops::to_kind(&spaced(&all), Kind::Float).unwrap(),
                &wide,
                0.0,
                kind,
            );
            let rounded = ops::to_kind(&spaced(&ties), kind).unwrap();
            assert_close(&rounded, &ties.to_kind(kind), 0.0, kind);
        }
    }
}

#[test]
fn copy_of_a_0d_tensor_on_the_cpu() {
    for (from, to) in KINDS.into_iter().flat_map(|a| KINDS.map(|b| (a, b))) {
        let single = Spec::contiguous(from, &[], 2).make(Tame).theirs;
        let mut x = Spec::contiguous(to, &[5], 3).make(Tame);
        let (ours, theirs) = (ops::copy_(&mut x.ours, &single), x.theirs.f_copy_(&single));
        assert_written(&x, ours, theirs, 0.0);
    }
}

#[test]
fn fill_any_strides() {
    for_all(
        200,
        (any_tensor(), select(&[0, 1, 3, 255][..])),
        |(spec, value)| {
            let mut x = spec.make(Wild);
            let wanted = x.theirs.f_fill(i64::from(value));
            assert_agrees(ops::fill(&x.ours, value), wanted, 0.0, "fill");
            let (ours, theirs) = (
                ops::fill_(&mut x.ours, value),
                x.theirs.f_fill_(i64::from(value)),
            );
            assert_written(&x, ours, theirs, 0.0);
        },
    );
}

#[test]
fn fill_with_any_number() {
    for (kind, number) in numbers()
        .into_iter()
        .flat_map(|n| KINDS.map(|kind| (kind, n)))
    {
        let ours = ops::full([TILES_AND_REST], number, (kind, &xpu()));
        let theirs =
            with_scalar(|| Tensor::f_full([TILES_AND_REST], for_tch(number), (kind, Device::Cpu)));
        assert_agrees(ours, theirs, 0.0, (kind, number));
    }
}
