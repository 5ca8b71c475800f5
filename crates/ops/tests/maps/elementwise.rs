//! The elementwise operators against ATen's.

use proptest::prelude::*;
use proptest::sample::select;
use tch_xpu::tch::{Device, Kind, Tensor};
use tch_xpu::{Result, XpuTensor};
use tch_xpu_ops::{self as ops, Op, Scalar};

use crate::operators::*;
use crate::support::Values::{Tame, Wild};
use crate::support::*;

fn check_binary(op: Binary, a: &Pair, b: &Pair) {
    let (ours, theirs) = (op.new.0(&a.ours, &b.ours), op.new.1(&a.theirs, &b.theirs));
    assert_agrees(
        ours,
        theirs,
        op.ulps(),
        (op, a.theirs.kind(), b.theirs.kind()),
    );
}

fn check_unaries(x: &Pair) {
    type Unary = (
        &'static str,
        fn(&Tensor) -> Result<Tensor>,
        fn(&mut Tensor) -> Result<()>,
        fn(&Tensor) -> Theirs,
    );
    let unaries: [Unary; 4] = [
        ("neg", ops::neg, ops::neg_, Tensor::f_neg),
        ("abs", ops::abs, ops::abs_, Tensor::f_abs),
        ("exp", ops::exp, ops::exp_, Tensor::f_exp),
        ("relu", ops::relu, ops::relu_, Tensor::f_relu),
    ];
    for (name, new, in_place, theirs) in unaries {
        let (what, wanted) = ((name, x.theirs.kind()), theirs(&x.theirs));
        let ulps = match (name, wanted.as_ref().map(Tensor::kind)) {
            ("exp", Ok(Kind::Float)) => 4.0,
            ("exp", _) => 1.0,
            _ => 0.0,
        };
        if let Some(wanted) = wanted.as_ref().ok().filter(|y| y.kind() == what.1) {
            let mut copy = upload(&x.theirs);
            in_place(&mut copy).unwrap();
            assert_close(&copy, wanted, ulps, what);
        }
        assert_agrees(new(&x.ours), wanted, ulps, what);
    }
}

#[test]
fn binary_operators_on_any_shapes_strides_and_kinds() {
    let operand = |shape: &Vec<i64>| broadcasting(shape.clone(), any_kind());
    let operands = any_shape().prop_flat_map(move |shape| (operand(&shape), operand(&shape)));
    for_all(300, operands, |(a, b)| {
        let (a, b) = (a.make(Wild), b.make(Wild));
        BINARIES.into_iter().for_each(|op| check_binary(op, &a, &b));
    });
}

#[test]
fn binary_operators_on_every_pair_of_kinds() {
    for (first, second) in KINDS.into_iter().flat_map(|a| KINDS.map(|b| (a, b))) {
        let a = Spec::contiguous(first, &[TILES_AND_REST], 1).make(Wild);
        let b = Spec::contiguous(second, &[TILES_AND_REST], 2).make(Wild);
        let single = Spec::contiguous(second, &[], 3).make(Tame);
        for op in BINARIES {
            check_binary(op, &a, &b);
            check_binary(op, &a, &single);
            check_binary(op, &single, &a);
        }
    }
}

#[test]
fn binary_operators_with_numbers() {
    for kind in KINDS {
        let x = Spec::contiguous(kind, &[TILES_AND_REST], 4).make(Wild);
        let single = Spec::contiguous(kind, &[], 5).make(Tame);
        for (op, number) in numbers()
            .into_iter()
            .flat_map(|n| BINARIES.map(|op| (op, n)))
        {
            for x in [&x, &single] {
                let (ours, theirs) = (
                    op.scalar.0(&x.ours, &number),
                    op.scalar.1(&x.theirs, &number),
                );
                assert_agrees(ours, theirs, op.ulps(), (op, kind, number, x.ours.dim()));
            }
        }
    }
}

#[test]
fn a_bool_number_promotes_nothing() {
    for kind in KINDS {
        let x = Spec::contiguous(kind, &[9], 6).make(Tame);
        let theirs = x.theirs.f_add(&Tensor::from(true));
        assert_agrees(ops::add_scalar(&x.ours, true), theirs, 0.0, kind);
    }
}

#[test]
fn a_0d_tensor_on_the_cpu_goes_with_any_device() {
    for (first, second) in KINDS.into_iter().flat_map(|a| KINDS.map(|b| (a, b))) {
        let x = Spec::contiguous(first, &[64], 7).make(Wild);
        let mut single = Spec::contiguous(second, &[], 8).make(Tame);
        single.ours = single.theirs.copy();
        for op in BINARIES {
            check_binary(op, &x, &single);
            check_binary(op, &single, &x);
        }
        let product = ops::mul(&single.ours, &x.ours).unwrap();
        assert_eq!(product.placement().unwrap(), xpu().placement());
    }
}

#[test]
fn alpha_scales_the_second_operand() {
    for kind in KINDS.into_iter().filter(|&kind| kind != Kind::Bool) {
        let [a, b] = [9, 10].map(|seed| Spec::contiguous(kind, &[TILES_AND_REST], seed).make(Tame));
        let wide = if FLOATS.contains(&kind) {
            Kind::Float
        } else {
            Kind::Int64
        };
        let (inputs, alpha) = ([(&a.ours).into(), (&b.ours).into()], Scalar::Int(4));
        for (op, factor) in [(Op::Add { alpha }, 4), (Op::Sub { alpha }, -4)] {
            let wanted = a.theirs.to_kind(wide) + b.theirs.to_kind(wide) * factor;
            assert_close(
                &op.apply(&inputs).unwrap(),
                &wanted.to_kind(kind),
                0.0,
                (op, kind),
            );
        }
    }
}

#[test]
fn unary_operators() {
    for_all(150, any_tensor(), |x| check_unaries(&x.make(Wild)));
    for kind in KINDS {
        check_unaries(&Spec::contiguous(kind, &[TILES_AND_REST], 11).make(Wild));
    }
}

#[test]
fn exp_is_accurate_from_underflow_to_overflow() {
    let x = Tensor::linspace(-112, 92, 64 * 200, (Kind::Float, Device::Cpu));
    let wanted = x.to_kind(Kind::Double).exp().to_kind(Kind::Float);
    assert_close(&ops::exp(&upload(&x)).unwrap(), &wanted, 3.0, "exp");
}

#[test]
fn zeros_keep_their_signs() {
    let signs = |x: Result<Tensor>| integers(&download(&x.unwrap()).signbit());
    for count in [2, 64] {
        let zeros = upload(&Tensor::from_slice(&[0.0_f32, -0.0]).repeat([count / 2]));
        assert_eq!(signs(ops::neg(&zeros))[..2], [1, 0]);
        assert_eq!(signs(ops::abs(&zeros))[..2], [0, 0]);
        assert_eq!(signs(ops::add(&zeros, &zeros))[..2], [0, 1]);
        assert_eq!(signs(ops::sub(&zeros, &zeros))[..2], [0, 0]);
    }
}

#[test]
fn where_on_any_shapes_strides_and_kinds() {
    let operands = any_shape().prop_flat_map(|shape| {
        let operand = || broadcasting(shape.clone(), any_kind());
        (
            broadcasting(shape.clone(), Just(Kind::Bool)),
            operand(),
            operand(),
        )
    });
    for_all(400, operands, |(condition, a, b)| {
        let [condition, a, b] = [condition, a, b].map(|spec| spec.make(Wild));
        let ours = ops::where_self(&a.ours, &condition.ours, &b.ours);
        assert_agrees(
            ours,
            a.theirs.f_where_self(&condition.theirs, &b.theirs),
            0.0,
            "where",
        );
    });
}

#[test]
fn where_with_numbers() {
    let condition = Spec::contiguous(Kind::Bool, &[128], 12).make(Wild);
    let (ours, theirs) = (&condition.ours, &condition.theirs);
    for (kind, number) in numbers()
        .into_iter()
        .flat_map(|n| KINDS.map(|kind| (kind, n)))
    {
        let (x, what) = (
            Spec::contiguous(kind, &[128], 13).make(Wild),
            (kind, number),
        );
        let wanted = with_scalar(|| x.theirs.f_where_scalarother(theirs, for_tch(number)));
        assert_agrees(
            ops::where_scalarother(&x.ours, ours, number),
            wanted,
            0.0,
            what,
        );
        let wanted = with_scalar(|| Tensor::f_where_scalarself(theirs, for_tch(number), &x.theirs));
        assert_agrees(
            ops::where_scalarself(ours, number, &x.ours),
            wanted,
            0.0,
            what,
        );
    }
    let wanted = Tensor::f_where_scalar(theirs, for_tch(2.into()), for_tch(0.5.into()));
    assert_agrees(ops::where_scalar(ours, 2, 0.5), wanted, 0.0, "two numbers");
}

#[test]
fn a_result_is_laid_out_like_its_inputs() {
    let orders = Just(vec![0_i64, 1, 2, 3]).prop_shuffle();
    for_all(
        40,
        (orders.clone(), orders, select(&[0_i64, 1, 4][..])),
        |(first, second, rank)| {
            let permuted = |order: &[i64]| {
                let x = values(Kind::Float, 81, Tame, 14).view([3; 4]);
                let [ours, theirs] = [upload(&x), x].map(|x| x.permute(order));
                (ours, theirs)
            };
            let (a, b) = (permuted(&first), permuted(&second));
            let cut = |x: &Tensor| (rank..4).fold(x.shallow_clone(), |x, _| x.select(0, 0));
            let (ours, theirs) = (ops::add(&cut(&a.0), &b.0).unwrap(), cut(&a.1) + &b.1);
            assert_close(&ours, &theirs, 0.0, "add");
            assert_eq!(ours.stride(), theirs.stride());
        },
    );
}

#[test]
fn any_number_of_dims_that_cannot_merge() {
    let [a, mut b] = [15, 16].map(|seed| Spec::contiguous(Kind::Int, &[2; 12], seed));
    b.strides.reverse();
    check_binary(BINARIES[0], &a.make(Wild), &b.make(Wild));
}
