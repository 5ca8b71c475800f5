//! No operator drops a device's checks. Turning them on changes the process, so each test has its own.
//!
//! The operators have a checked image only if they were built under `TCH_XPU_CHECK=1`. Without one,
//! it is the refusal that shows that the checks arrived.

use tch_xpu::checked::{Checks, FaultKind};
use tch_xpu::tch::{Kind, Tensor};
use tch_xpu::{Error, Library, Result, Xpu};
use tch_xpu_build::Kernels;
use tch_xpu_ops::{self as ops, Custom, Generator};
use tch_xpu_testing::{alone, assert_error, build, values};

fn has_checked_image() -> bool {
    option_env!("TCH_XPU_CHECK") == Some("1")
}

fn checked() -> Xpu {
    Xpu::cpu().unwrap().checked(Checks::default())
}

#[track_caller]
fn assert_checked<T: std::fmt::Debug>(result: Result<T>, family: &str) {
    if has_checked_image() {
        result.unwrap();
    } else {
        assert_error(result, &[family, "a checked build"]);
    }
}

/// The unchecked library is loaded first, and serves the unchecked device afterwards too.
fn takes_the_checks_of_its_device(family: &str, make: fn((Kind, &Xpu)) -> Result<Tensor>) {
    alone(|| {
        let plain = Xpu::cpu().unwrap();
        let before = make((Kind::Float, &plain)).unwrap();
        assert_checked(make((Kind::Float, &checked())), family);
        assert_eq!(make((Kind::Float, &plain)).unwrap(), before);
    });
}

#[test]
fn full() {
    takes_the_checks_of_its_device("library elementwise", |options| ops::full([3], 2, options));
}

#[test]
fn arange() {
    takes_the_checks_of_its_device("library arange", |options| ops::arange(3, options));
}

#[test]
fn generator() {
    takes_the_checks_of_its_device("library random", |options| {
        Generator::new(1).randn([3], options)
    });
}

/// `sum` gives 3 for `[1, 2]`.
fn finds_the_checks_through_a_tensor(family: &str, sum: fn(&Tensor) -> Result<Tensor>) {
    alone(|| {
        let x = Tensor::from_slice(&[1.0_f32, 2.0]);
        assert_eq!(values::<f32>(&sum(&x).unwrap()), [3.0]);
        assert!(checked().checks().is_some());
        assert_checked(sum(&x), family);
    });
}

#[test]
fn a_general_operator_of_tensors() {
    finds_the_checks_through_a_tensor("library reduce", |x| ops::sum(x, None));
}

#[test]
fn a_transformer_operator() {
    finds_the_checks_through_a_tensor("library gemm", |x| {
        let row = x.to_kind(Kind::Half).view([1, 2]);
        Ok(ops::linear(&row, &row.ones_like(), None)?.to_kind(Kind::Float))
    });
}

/// The dispatcher `name` of the test program `of`, which has a checked image.
fn custom(xpu: &Xpu, of: &str, name: &str) -> Custom {
    let mut kernels = Kernels::new("users_library");
    let source = format!("tests/{of}/custom.cpp");
    kernels.file(source).include("include").targets(["cpu"]);
    let path = build(&format!("checked_{of}"), kernels.check(true));
    // SAFETY: it is a kernel library, whose dispatchers the backbones' macros define.
    unsafe { Custom::new(&Library::open(xpu, path).unwrap(), name) }.unwrap()
}

#[test]
fn a_custom_elementwise_and_its_copy() {
    alone(|| {
        let lenient = Checks::default().allow(FaultKind::ReadOutside);
        let (xpu, x) = (checked().checked(lenient), Tensor::from_slice(&[1_u8; 8]));
        // It writes one byte too far, which is still within `x`.
        let astray = custom(&xpu, "maps", "astray");
        let result = astray.elementwise_out(&mut x.slice(0, 1, 6, 2), &[1.into(); 4]);
        assert!(matches!(result, Err(Error::Fault(f)) if f.kind == FaultKind::WriteOutside));

        // An input that overlaps the output is first copied, by one of the crate's kernels.
        let x = Tensor::from_slice(&[3.0_f32; 3]);
        let (mut out, input) = (x.narrow(0, 0, 2), x.narrow(0, 1, 2));
        let hypot = custom(&xpu, "maps", "my_hypot");
        let result = hypot.elementwise_out(&mut out, &[(&input).into(), 4.into()]);
        assert_checked(result, "library elementwise");
    });
}

#[test]
fn the_helpers_of_a_custom_scatter_and_sort() {
    alone(|| {
        let x = Tensor::from_slice(&[2.0_f32, 1.0]);
        let index = Tensor::from_slice(&[1_i64, 0]);
        drop(ops::scatter_add(&x, 0, &index, &x).unwrap());
        let [scatter, sort] = ["add_twice", "by_magnitude"].map(|f| custom(&checked(), "folds", f));
        assert_checked(scatter.scatter(&x, 0, &index, &x), "library indexing");
        assert_checked(sort.sort(&x, 0, false), "library sort");
    });
}
