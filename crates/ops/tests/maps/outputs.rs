//! Results that go into existing tensors.

use proptest::prelude::*;
use proptest::sample::select;
use tch_xpu::tch::{Device, Kind, Tensor};
use tch_xpu_ops::{self as ops, Op};

use crate::operators::{BINARIES, TILES_AND_REST, numbers};
use crate::support::Values::{Tame, Wild};
use crate::support::*;

/// A tensor whose elements lie apart, and one that broadcasts to it.
pub fn target_and_source() -> impl Strategy<Value = (Spec, Spec)> {
    let target = any_tensor().prop_filter("it is written", |spec| !spec.repeats());
    target.prop_flat_map(|spec| (Just(spec.clone()), broadcasting(spec.sizes, any_kind())))
}

/// Compares the whole storages after two writes, of which both or neither may be refused.
#[track_caller]
pub fn assert_written<T>(
    target: &Pair,
    ours: tch_xpu::Result<()>,
    theirs: Result<T, tch_xpu::tch::TchError>,
    ulps: f64,
) {
    let [a, b] = &target.storages;
    assert_agrees(
        ours.map(|()| a.shallow_clone()),
        theirs.map(|_| b.shallow_clone()),
        ulps,
        "write",
    );
    assert_close(a, b, ulps, "after a refusal");
}

#[test]
fn in_place_on_any_shapes_strides_and_kinds() {
    let choices = (select(&BINARIES[..]), select(numbers()));
    for_all(
        600,
        (target_and_source(), choices),
        |((spec, other), (op, number))| {
            let (mut x, other) = (spec.make(Wild), other.make(Wild));
            let ours = op.in_place.0(&mut x.ours, &other.ours);
            let theirs = op.in_place.1(&mut x.theirs, &other.theirs);
            assert_written(&x, ours, theirs, op.ulps());

            let mut x = spec.make(Wild);
            let ours = op.scalar_in_place.0(&mut x.ours, &number);
            // ATen's `mul_.Scalar` alone rounds the number to 16 bits, so its `mul` gives the values.
            let theirs = op.scalar_in_place.1(&mut x.theirs.copy(), &number)
                .map(|_| x.theirs.copy_(&op.scalar.1(&x.theirs, &number).unwrap()));
            assert_written(&x, ours, theirs, op.ulps());
        },
    );
}

#[test]
fn an_output_of_another_kind_gets_the_rounded_result() {
    for (kind, wanted) in KINDS.into_iter().flat_map(|a| KINDS.map(|b| (a, b))) {
        let [a, b] = [1, 2].map(|seed| Spec::contiguous(kind, &[TILES_AND_REST], seed).make(Wild));
        let inputs = [(&a.ours).into(), (&b.ours).into()];
        let mut out = Spec::contiguous(wanted, &[TILES_AND_REST], 3).make(Tame);
        let ours = Op::Mul.apply_out(&mut out.ours, &inputs);
        assert_written(&out, ours, a.theirs.f_mul_out(&out.theirs, &b.theirs), 0.0);
        let ours = Op::Lt.apply_out(&mut out.ours, &inputs);
        assert_written(
            &out,
            ours,
            a.theirs.f_lt_tensor_out(&out.theirs, &b.theirs),
            0.0,
        );
        assert_eq!(
            Op::Mul.result(&inputs).unwrap(),
            (vec![TILES_AND_REST], kind)
        );
    }
}

#[test]
fn overlapping_inputs_count_as_read_first() {
    type View = fn(&Tensor) -> Tensor;
    let cases: [(View, View); 5] = [
        (|x| x.shallow_clone(), |x| x.shallow_clone()),
        (|x| x.shallow_clone(), |x| x.tr()),
        (|x| x.shallow_clone(), |x| x.get(1)),
        (|x| x.narrow(0, 1, 63), |x| x.narrow(0, 0, 63)),
        (|x| x.narrow(1, 0, 32), |x| x.narrow(1, 32, 32)),
    ];
    for (target, source) in cases {
        let x = Spec::contiguous(Kind::Float, &[64, 64], 4).make(Tame);
        let ours = ops::add_(&mut target(&x.ours), &source(&x.ours));
        assert_written(
            &x,
            ours,
            target(&x.theirs).f_add_(&source(&x.theirs).copy()),
            0.0,
        );
        let ours = ops::copy_(&mut target(&x.ours), &source(&x.ours));
        assert_written(
            &x,
            ours,
            target(&x.theirs).f_copy_(&source(&x.theirs).copy()),
            0.0,
        );
    }
}

#[test]
fn autograd_notices_a_write() {
    let weight = upload(&Tensor::ones([4], (Kind::Float, Device::Cpu))).set_requires_grad(true);
    let mut saved = upload(&Tensor::ones([4], (Kind::Float, Device::Cpu)));
    let loss = (&weight * &saved).sum(None);
    ops::mul_scalar_(&mut saved, 2).unwrap();
    let error = loss.f_backward().unwrap_err().to_string();
    assert!(
        error.contains("modified by an inplace operation"),
        "{error}"
    );
}

#[test]
fn offsets_past_two_to_the_31() {
    const FAR: i64 = (1 << 31) + 64;
    // Only two pages of this are ever touched.
    let storage = xpu().empty([FAR + 128], Kind::Uint8).unwrap();
    for row in [3, 64] {
        let small = Spec::contiguous(Kind::Uint8, &[2, row], 5).make(Wild);
        let mut wide = storage.as_strided([2, row], [FAR, 1], 0);
        ops::copy_(&mut wide, &small.ours).unwrap();
        assert_close(
            &storage.narrow(0, FAR, row),
            &small.theirs.get(1),
            0.0,
            "written",
        );
        assert_close(&ops::neg(&wide).unwrap(), &small.theirs.neg(), 0.0, "read");
    }
}
