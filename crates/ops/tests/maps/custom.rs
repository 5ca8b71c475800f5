//! The public backbones, with the functors of `custom.cpp`.

use proptest::prelude::*;
use tch_xpu::checked::FaultKind;
use tch_xpu::tch::{Kind, Tensor};
use tch_xpu::{Error, XpuKind};
use tch_xpu_ops::{Custom, Generator, Scalar};

use crate::philox::{KNOWN_ANSWERS, words};
use crate::support::Values::Tame;
use crate::support::*;

static LIBRARY: std::sync::LazyLock<tch_xpu::Library> =
    std::sync::LazyLock::new(|| users_library("tests/maps/custom.cpp"));

fn custom(name: &str) -> Custom {
    // SAFETY: the backbones' macros define every dispatcher of the library.
    unsafe { Custom::new(&LIBRARY, name) }.unwrap()
}

#[test]
fn elementwise_with_a_plain_functor() {
    let hypot = custom("my_hypot");
    let operand = |shape: &Vec<i64>| broadcasting(shape.clone(), any_kind());
    let operands = any_shape().prop_flat_map(move |shape| (operand(&shape), operand(&shape)));
    for_all(50, operands, |(a, b)| {
        let (a, b) = (a.make(Tame), b.make(Tame));
        let ours = hypot.elementwise(&[(&a.ours).into(), (&b.ours).into()], Kind::Float);
        let wanted = a
            .theirs
            .to_kind(Kind::Float)
            .hypot(&b.theirs.to_kind(Kind::Float));
        assert_close(&ours.unwrap(), &wanted, 4.0, "hypot");
    });
    let x = upload(&Tensor::from_slice(&[3.0_f32, 0.0]));
    hypot
        .elementwise_out(&mut x.shallow_clone(), &[(&x).into(), 4.into()])
        .unwrap();
    assert_close(&x, &Tensor::from_slice(&[5.0_f32, 4.0]), 4.0, "in place");
}

#[test]
fn elementwise_gives_whole_tiles_of_contiguous_rows_to_a_tiled_functor() {
    let shapes: [&[i64]; 3] = [&[40, 68], &[68], &[40, 1]];
    let [a, b, c] = shapes.map(|shape| Spec::contiguous(Kind::Int, shape, 1).make(Tame));
    let inputs = [
        (&a.ours).into(),
        (&b.ours).into(),
        (&c.ours).into(),
        3.into(),
    ];
    let wanted = (&a.theirs * &b.theirs + &c.theirs * 3_i64).to_kind(Kind::Int64);
    let _ = wanted.narrow(1, 0, 64).neg_();
    assert_close(
        &custom("marked").elementwise(&inputs, Kind::Int64).unwrap(),
        &wanted,
        0.0,
        "marked",
    );
}

#[test]
fn arange() {
    let squares = custom("squares")
        .arange(4, &[10.into()], Kind::Half)
        .unwrap();
    assert_eq!(
        (squares.kind(), integers(&squares)),
        (Kind::Half, vec![10, 11, 14, 19])
    );
}

#[test]
fn concat() {
    let pairs = [3, 0, 5000, 2].map(|n| Spec::contiguous(Kind::Int, &[2, n], 2).make(Tame));
    let ours = custom("halving").cat(&pairs.each_ref().map(|x| &x.ours), 1, Kind::Float);
    let halved: Vec<_> = (0..4)
        .map(|k| &pairs[k].theirs / f64::from(1 << k))
        .collect();
    assert_close(&ours.unwrap(), &Tensor::cat(&halved, 1), 0.0, "halving");
}

#[test]
fn random() {
    let (xpu, mut generator) = (xpu(), Generator::new(3));
    let wanted: Vec<i64> = words(&generator, 10).into_iter().map(i64::from).collect();
    let mut x = xpu.empty([10], Kind::Int64).unwrap();
    custom("words")
        .random_(&mut x, None, &[], &mut generator)
        .unwrap();
    assert_eq!(integers(&x), wanted);

    let wanted = generator
        .clone()
        .uniform(&xpu.empty([10], Kind::Float).unwrap(), 1.0, 1.5);
    let mut x = xpu.empty([10], Kind::Float).unwrap();
    let mut jitter = |centre: i32| {
        let given = upload(&Tensor::from(centre));
        custom("jitter").random_(&mut x, Some(&given), &[0.5.into()], &mut generator)?;
        Ok(download(&x).copy())
    };
    assert_close(&jitter(1).unwrap(), &wanted.unwrap(), 0.0, "jitter");
    assert_refused(jitter(-1), "values that the functor accepts");
}

#[test]
fn philox_gives_the_known_answers_on_the_device() {
    for (counter, key, answer) in KNOWN_ANSWERS {
        let parameters: Vec<Scalar> = counter.into_iter().chain(key).map(Scalar::from).collect();
        let block = custom("one_block")
            .arange(4, &parameters, Kind::Int64)
            .unwrap();
        assert_eq!(integers(&block), answer.map(i64::from));
    }
}

#[test]
fn checked_mode_sees_where_a_view_ends() {
    let xpu = xpu();
    // The stray write stays within this, so it is harmless where nothing stops it.
    let storage = xpu.zeros([8], Kind::Uint8).unwrap();
    let mut view = storage.slice(0, 1, 6, 2);
    let result = custom("astray").elementwise_out(&mut view, &[1.into(); 4]);
    if xpu.checks().is_some() && xpu.kind() != XpuKind::Gpu {
        assert!(
            matches!(result, Err(Error::Fault(fault)) if fault.kind == FaultKind::WriteOutside)
        );
    } else {
        result.unwrap();
        assert_eq!(integers(&storage), [0, 0, 2, 0, 2, 0, 2, 0]);
    }
}

#[test]
fn misuse() {
    let mut x = upload(&Tensor::from_slice(&[1.0_f32]));
    // SAFETY: there is no such dispatcher.
    assert_refused(unsafe { Custom::new(&LIBRARY, "absent") }, "my_hypot");
    assert_refused(
        custom("my_hypot").arange(1, &[], Kind::Int),
        "the arange backbone",
    );
    assert_refused(
        custom("squares").arange(1, &[0.into(); 9], Kind::Int),
        "at most 8 parameters",
    );
    assert_refused(
        custom("marked").elementwise(&[(&x).into(); 5], Kind::Int),
        "1 to 4 inputs",
    );
    let failures = [
        (
            custom("my_hypot")
                .elementwise(&[(&x).into()], Kind::Float)
                .map(drop),
            "wanted 2 inputs",
        ),
        (
            custom("marked")
                .elementwise(&[(&x).into(); 4], Kind::Int)
                .map(drop),
            "found floats",
        ),
        (
            custom("jitter").random_(&mut x, None, &[], &mut Generator::new(0)),
            "a given tensor",
        ),
    ];
    for (result, words) in failures {
        let error = result.unwrap_err();
        assert!(
            matches!(error, Error::Kernel { .. }) && error.to_string().contains(words),
            "{error}"
        );
    }
}
