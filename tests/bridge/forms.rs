//! Strides, dtype parameters, scratch, outputs in place, defaults and structs.

use std::sync::LazyLock;

use tch_xpu::checked::{Checks, FaultKind};
use tch_xpu::tch::{Device, Kind, Tensor};
use tch_xpu::{Arg, Error, Xpu, XpuTensor};
use tch_xpu_build::Kernels;

use crate::support::{self, assert_error, on, values};

tch_xpu::kernels! {
    pub unsafe library Forms {
        fn scale<T: f16 | bf16 | f32>(
            x: In<T, [..rows, cols], strides = [from, 1], align = 2>,
            y: Out<T, [..rows, cols], strides = [to, 1], align = 2, may_be = x>,
            rows: i32, cols: i32, from: i64, to: i64, by: f32 = 2.0, queue);
        fn take<T: f16 | f32, I: i32 | i64>(x: In<T, [n]>, index: In<I, [m]>, y: Out<T, [m]>,
            n: i32, m: i32, missing: T = -1, queue);
        fn exchange(pair: {
            rows: i32, cols: i32,
            left: { q: InOut<f32, [rows, cols], strides = [q_ld, 1], align = 4>, q_ld: i64 },
            right: { k: InOut<f32, [rows, cols], strides = [k_ld, 1], align = 4>, k_ld: i64 },
        }, reach: i32 = 0, queue);
        fn running_sums(x: In<f32, [n]>, y: Out<f32, [(n + chunk - 1) / chunk]>,
            parts: Scratch<f32, [(n + chunk - 1) / chunk], align = 256>,
            n: i32, chunk: i32, extra: i32 = 0, queue) where chunk > 0;
        fn weigh<T: f32>(x: In<T, [..rows, cols]>, w: In<T, [cols]>, bias: Option<In<T, [cols]>>,
            y: Out<T, [..rows, cols], may_be = x>, slope: Out<T, [..rows, cols]>,
            rows: i32, cols: i32, power: i32 = 2, queue) backward = weigh_backward;
        fn fill<T: f16 | i32>(y: Out<T, [n]>, n: i32, value: f32, queue);
        fn spread(one: { a: f32, b: f32, c: f32 }, two: { d: i8, e: f32, f: f32 },
            three: { g: i16, h: i64, i: f16 }, y: Out<f32, [15]>, queue, l: i32, m: i32,
            four: { j: i64, k: i64 }, n: i8, o: f32);
        fn accumulate(x: In<f32, [n]>, sum: InOut<f32, [n]>, y: Out<f32, [n], may_be = x>,
            told: Zeroed<i32, [2]>, parts: Scratch<i32, [ms + 1]>, n: i32,
            ms: i32 = tune(40, 7, 0, 30), reach: i32 = 0, queue)
            where ms != 0 || n % 2 == 0, n < 1000;
    }

    unsafe library Referring {
        fn add_up(sum: &Sum, answer: &mut Answer, queue);
    }
}

tch_xpu::structs!("tests/kernels/referring.cpp": most_terms, Sign, Term, Sum, Answer;);

// SAFETY: the declarations above are those of this source.
unsafe impl tch_xpu::Embedded for Forms {
    fn bytes() -> &'static [u8] {
        static BYTES: LazyLock<Vec<u8>> = LazyLock::new(|| {
            let mut kernels = Kernels::new("forms");
            kernels
                .file(support::source("forms"))
                .targets(support::targets())
                .check(true);
            std::fs::read(support::build("forms", &kernels)).unwrap()
        });
        &BYTES
    }
}

pub fn forms(xpu: &Xpu) -> Forms {
    Forms::load(xpu).unwrap()
}

/// On the device under test, and in checked mode.
fn both() -> [(Xpu, Forms); 2] {
    let checked = Xpu::cpu().unwrap().checked(Checks::default());
    [support::xpu(), checked].map(|xpu| (xpu.clone(), forms(&xpu)))
}

pub fn counting(xpu: &Xpu, shape: &[i64], kind: Kind) -> Tensor {
    let all = Tensor::arange(shape.iter().product::<i64>(), (kind, Device::Cpu));
    all.view(shape).to_xpu(xpu).unwrap()
}

pub fn floats(tensor: &Tensor) -> Vec<f32> {
    values(&tensor.to(Device::Cpu).to_kind(Kind::Float))
}

#[test]
fn the_tensors_choose_the_dtypes() {
    let (xpu, kernels) = &both()[0];
    for (kind, index) in [
        (Kind::Half, on(xpu, &[2_i64, 7])),
        (Kind::Float, on(xpu, &[2_i32, 7])),
    ] {
        let (x, mut y) = (counting(xpu, &[4], kind), xpu.empty([2], kind).unwrap());
        kernels.take(&x, &index, &mut y, None).unwrap();
        assert_eq!(floats(&y), [2.0, -1.0]);
        kernels.take(&x, &index, &mut y, 0.5).unwrap();
        assert_eq!(floats(&y), [2.0, 0.5]);
    }
    for kind in [Kind::Half, Kind::Int] {
        let mut y = xpu.empty([2], kind).unwrap();
        kernels.fill(&mut y, 3.0).unwrap();
        assert_eq!(floats(&y), [3.0; 2]);
    }
    let [x, mut y] = [Kind::Half, Kind::Float].map(|kind| counting(xpu, &[4], kind));
    assert_error(
        kernels.fill(&mut y, 3.0),
        &["`y`: wanted dtype f16 or i32, found f32"],
    );
    assert_error(
        kernels.scale(&x, &mut y, None),
        &["`y`: wanted dtype f16, found f32"],
    );
    // SAFETY: it is refused.
    let lacking = unsafe {
        kernels
            .library()
            .kernel("fill<T: f16 | f32>(y: Out<T, [n]>, n: i32, value: f32, queue)")
    };
    assert_error(lacking, &["fill_f32"]);
}

#[test]
fn rows_may_lie_apart_and_their_gaps_stay() {
    for (xpu, kernels) in &both() {
        for (kind, rows) in [(Kind::Float, 3), (Kind::Half, 1), (Kind::BFloat16, 2)] {
            let all = counting(xpu, &[2, rows, 7], kind);
            let expected = counting(&Xpu::cpu().unwrap(), &[2, rows, 7], kind);
            expected
                .narrow(2, 4, 2)
                .copy_(&(expected.narrow(2, 1, 2) * 2));
            kernels
                .scale(&all.narrow(2, 1, 2), &mut all.narrow(2, 4, 2), None)
                .unwrap();
            assert_eq!(floats(&all), floats(&expected));
        }
        let mut y = xpu.empty([2, 2], Kind::Float).unwrap();
        kernels
            .scale(&on(xpu, &[1_f32, 2.0]).expand([2, 2], false), &mut y, 3.0)
            .unwrap();
        assert_eq!(floats(&y), [3.0, 6.0, 3.0, 6.0]);
    }
}

#[test]
fn other_strides_and_shared_elements_are_refused() {
    let (xpu, kernels) = &both()[0];
    let (all, new) = (counting(xpu, &[4, 4], Kind::Float), |shape: &[i64]| {
        counting(xpu, shape, Kind::Float)
    });
    let refused =
        |x: Tensor, mut y: Tensor, part| assert_error(kernels.scale(&x, &mut y, None), &[part]);
    refused(
        all.tr(),
        new(&[4, 4]),
        "wanted strides [from, 1] over [..rows, cols]",
    );
    refused(
        new(&[2, 3, 4]).narrow(1, 0, 2),
        new(&[4, 4]),
        "found [12, 4, 1] over [2, 2, 4]",
    );
    refused(
        new(&[4, 4]),
        all.get(0).expand([4, 4], false),
        "elements lie apart",
    );
    refused(
        all.narrow(1, 0, 2),
        all.narrow(1, 1, 2),
        "elements shared with `x`, which it may be only as a whole",
    );
    assert_error(
        kernels.exchange(&mut all.narrow(1, 0, 2), &mut all.narrow(1, 0, 2), None),
        &["shared with `k`"],
    );
    assert_eq!(floats(&all), floats(&new(&[4, 4])));
}

#[test]
fn an_output_may_be_its_input_and_views_change_in_place() {
    for (xpu, kernels) in &both() {
        let all = counting(xpu, &[2, 5], Kind::Float);
        kernels
            .scale(&all.narrow(1, 0, 2), &mut all.narrow(1, 0, 2), -1.0)
            .unwrap();
        kernels
            .exchange(&mut all.narrow(1, 0, 2), &mut all.narrow(1, 2, 2), None)
            .unwrap();
        assert_eq!(
            floats(&all),
            [2.0, 3.0, 0.0, -1.0, 4.0, 7.0, 8.0, -5.0, -6.0, 9.0]
        );
    }
}

#[test]
fn checked_mode_knows_gaps_and_scratch() {
    let (xpu, kernels) = &both()[1];
    let fault = |result| match result {
        Err(Error::Fault(fault)) => (fault.kind, fault.argument.clone(), fault.to_string()),
        other => panic!("{other:?}"),
    };
    let (all, other) = (
        counting(xpu, &[2, 5], Kind::Float),
        counting(xpu, &[2, 1], Kind::Float),
    );
    let (kind, argument, text) =
        fault(kernels.exchange(&mut other.copy(), &mut all.narrow(1, 0, 1), 1));
    assert_eq!(
        (kind, argument.as_deref()),
        (FaultKind::WriteOutside, Some("k"))
    );
    assert!(text.contains("gap") && floats(&all)[1] == 1.0, "{text}");
    let (kind, argument, _) = fault(kernels.running_sums(&all.view(-1), &mut other.view(-1), 5, 1));
    assert_eq!(
        (kind, argument.as_deref()),
        (FaultKind::WriteOutside, Some("parts"))
    );
}

#[test]
fn scratch_is_sized_by_a_passed_integer_and_lives_in_a_graph() {
    for (xpu, kernels) in &both() {
        let (x, mut y) = (
            counting(xpu, &[7], Kind::Float),
            xpu.empty([3], Kind::Float).unwrap(),
        );
        kernels.running_sums(&x, &mut y, 3, None).unwrap();
        assert_eq!(floats(&y), [3.0, 15.0, 21.0]);
        assert_error(
            kernels.running_sums(&x, &mut y, 2, None),
            &["with n = 7, chunk = 2, found [3]"],
        );
    }
    let (xpu, kernels) = &both()[0];
    let (mut x, mut y) = (
        counting(xpu, &[4], Kind::Float),
        xpu.empty([2], Kind::Float).unwrap(),
    );
    let (graph, ()) = xpu
        .capture(|| kernels.running_sums(&x, &mut y, 2, None))
        .unwrap();
    x.copy_(&on(xpu, &[1_f32; 4]));
    graph.replay().unwrap();
    assert_eq!(floats(&y), [2.0, 4.0]);
}

#[test]
fn arguments_with_defaults_may_be_left_out() {
    let (xpu, kernels) = &both()[0];
    // SAFETY: it is true of that function.
    let fill = unsafe {
        kernels
            .library()
            .kernel("fill_i32(y: Out<i32, [n]>, n: i32, value: f32 = 6, queue)")
    }
    .unwrap();
    let mut y = on(xpu, &[0, 0]);
    fill.launch(&[Arg::Write(&mut y)]).unwrap();
    assert_eq!(values::<i32>(&y), [6, 6]);
    assert_error(fill.launch(&[]), &["2 arguments (y, value), found 0"]);
}

#[test]
fn structs_reach_a_plain_dispatcher_and_are_compared_with_it() {
    let (xpu, kernels) = &both()[0];
    let (mut y, half) = (
        xpu.empty([15], Kind::Float).unwrap(),
        tch_xpu::f16::from_f32(9.0),
    );
    kernels
        .spread(
            1.0, 2.0, 3.0, -4, 5.0, 6.0, -7, 8, half, &mut y, -10, 11, -12, 13, -14, 15.0,
        )
        .unwrap();
    let expected = [1, 2, 3, -4, 5, 6, -7, 8, 9, -10, 11, -12, 13, -14, 15];
    assert_eq!(floats(&y), expected.map(|it| it as f32));
    let signature = kernels.spread.signature().to_string();
    for (old, new, part) in [
        ("g: i16", "g: i32", "`g: i16` at byte 0"),
        ("e: f32, f: f32", "f: f32, e: f32", "`e: f32` at byte 4"),
    ] {
        // SAFETY: it is refused.
        assert_error(
            unsafe { kernels.library().kernel(&signature.replace(old, new)) },
            &[part],
        );
    }
}

#[test]
fn structs_by_reference_are_read_from_cpp() {
    // SAFETY: the declaration above is that of this source.
    let kernels =
        unsafe { Referring::open(&support::xpu(), support::library("referring")) }.unwrap();
    let term = |sign, last| Term {
        sign,
        factors: [[9.0; 2], [9.0, last]],
    };
    let terms: [_; MOST_TERMS] = [
        term(Sign::Plus, 1.5),
        term(Sign::Minus, 4.0),
        Term::default(),
    ];
    let (sum, mut answer) = (
        Sum {
            count: 3,
            terms,
            ..Sum::default()
        },
        Answer::default(),
    );
    kernels.add_up(&sum, &mut answer).unwrap();
    assert_eq!((answer.total, answer.is_negative), (-2.5, true));
    let launch = |args: &[Arg<'_>]| kernels.add_up.launch(args);
    assert_error(
        launch(&[(&terms[0]).into(), (&mut answer).into()]),
        &["`sum`: wanted a struct with the layout"],
    );
    assert_error(
        launch(&[(&sum).into(), (&answer).into()]),
        &["`answer`: wanted `&mut`"],
    );
    assert_error(
        launch(&[8.into(), (&mut answer).into()]),
        &["wanted a struct"],
    );
}
