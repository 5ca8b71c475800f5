//! The tuner. The variants of `accumulate` sleep for 40, 20, 0 and 30 ms, and say which one ran.

use std::path::Path;

use tch_xpu::checked::Checks;
use tch_xpu::tch::Kind;
use tch_xpu::{Error, Result, Xpu, each_variant};

use crate::forms::{Forms, counting, floats, forms};
use crate::support::{self, assert_error, child, is_child, succeed, values};

/// The variant that ran, and how often the process has called the dispatcher by now.
fn accumulate(xpu: &Xpu, n: i64, reach: i32) -> Result<(i32, i32)> {
    let (x, mut sum) = (
        counting(xpu, &[n], Kind::Float),
        xpu.ones([n], Kind::Float)?,
    );
    let mut told = xpu.ones([2], Kind::Int)?;
    forms(xpu).accumulate(&x, &mut sum, &mut x.shallow_clone(), &mut told, reach)?;
    // However many trials there were, each tensor has changed once.
    assert_eq!(floats(&sum), Vec::from_iter((0..n).map(|i| 1.0 + i as f32)));
    assert_eq!(floats(&x), Vec::from_iter((0..n).map(|i| 2.0 * i as f32)));
    let told = values(&told);
    Ok((told[0], told[1]))
}

/// In a child, it loads the library before it has the tuner keep its choices in the parent's folder.
fn device_of_a_child() -> Xpu {
    let xpu = support::xpu();
    forms(&xpu);
    // SAFETY: the child runs this test alone.
    unsafe { std::env::set_var("TCH_XPU_CACHE", std::env::var_os("CHOICES").unwrap()) };
    xpu
}

fn run_child(choices: &Path, variables: &[(&str, &str)]) -> (String, String) {
    forms(&support::xpu());
    succeed(
        child()
            .env("CHOICES", choices)
            .envs(variables.iter().copied()),
    )
}

/// The parent gets what the test wrote to stderr.
fn with_no_choices(test: impl FnOnce(Xpu)) -> Option<String> {
    if is_child() {
        test(device_of_a_child());
        return None;
    }
    let (stdout, stderr) = run_child(tempfile::tempdir().unwrap().path(), &[]);
    assert!(stdout.contains("1 passed"), "{stdout}");
    Some(stderr)
}

#[test]
fn the_fastest_is_kept_for_later_processes_and_a_damaged_file_is_made_anew() {
    if is_child() {
        let (variant, calls) = accumulate(&device_of_a_child(), 6, 0).unwrap();
        return println!("variant {variant}, timed: {}", calls > 1);
    }
    let folder = tempfile::tempdir().unwrap();
    let expect = |variables: &[_], wanted: &str| {
        let (stdout, stderr) = run_child(folder.path(), variables);
        assert!(stdout.contains(wanted), "{stdout}");
        stderr
    };
    let log = expect(&[("TCH_XPU_TUNE_LOG", "1")], "variant 0, timed: true");
    let chosen = Vec::from_iter(log.lines().filter(|line| line.ends_with("chosen")));
    assert!(
        matches!(chosen[..], [line] if line.contains("with ms = 0:")),
        "{log}"
    );
    assert_eq!(
        expect(&[("TCH_XPU_TUNE_LOG", "1")], "variant 0, timed: false"),
        ""
    );
    expect(&[("TCH_XPU_VARIANT", " 7")], "variant 30, timed: false");

    let file = folder.path().join("tuning-1").read_dir().unwrap().next();
    let file = file.unwrap().unwrap().path();
    let whole = std::fs::read(&file).unwrap();
    let other_variant = [&whole[..whole.len() - 1], &[0]].concat();
    for damaged in [&other_variant, &whole[..20]] {
        std::fs::write(&file, damaged).unwrap();
        expect(&[], "variant 0, timed: true");
        assert_eq!(std::fs::read(&file).unwrap(), whole);
    }
}

#[test]
fn a_choice_serves_like_sizes_and_only_variants_that_fit() {
    with_no_choices(|xpu| {
        let (_, calls) = accumulate(&xpu, 6, 0).unwrap();
        assert_eq!(accumulate(&xpu, 8, 0).unwrap(), (0, calls + 1));
        let (variant, more) = accumulate(&xpu, 10, 0).unwrap();
        assert!(
            variant == 0 && more > calls + 2,
            "a larger size is timed anew"
        );
        assert_ne!(
            accumulate(&xpu, 7, 0).unwrap().0,
            0,
            "that one needs an even size"
        );
        assert_error(accumulate(&xpu, 1000, 0), &["n < 1000"]);
    });
}

#[test]
fn a_variant_that_fails_is_passed_over_unless_all_do() {
    let stderr = with_no_choices(|xpu| {
        assert!([30, 40].contains(&accumulate(&xpu, 3, -1).unwrap().0));
        assert_error(accumulate(&xpu, 3, -2), &["no such group (with ms = 40)"]);
    });
    let warning = "warning: tch-xpu passes over a variant: kernel `accumulate` failed: no such group (with ms = 7)\n";
    assert!(
        stderr.as_ref().is_none_or(|text| text == warning),
        "{stderr:?}"
    );
}

#[test]
fn a_capture_needs_a_choice_that_is_made() {
    with_no_choices(|xpu| {
        let (x, mut sum) = (
            xpu.ones([2], Kind::Float).unwrap(),
            xpu.zeros([2], Kind::Float).unwrap(),
        );
        let mut call = || Forms::call_accumulate(&x, &mut sum, None);
        assert_error(xpu.capture(&mut call), &["`accumulate`", "Launch it once"]);
        drop(call().unwrap());
        let (graph, (_, told)) = xpu.capture(call).unwrap();
        graph.replay().unwrap();
        assert_eq!((values::<i32>(&told)[0], floats(&sum)), (0, vec![2.0; 2]));
    });
}

#[test]
#[cfg_attr(not(libtorch_xpu), ignore = "needs an XPU device: the rig or a GPU")]
fn the_choice_of_the_executor_serves_no_other_device() {
    with_no_choices(|_| {
        accumulate(&Xpu::cpu().unwrap(), 2, 0).unwrap();
        accumulate(&Xpu::new(0).unwrap(), 2, 0).unwrap();
        let folder = Path::new(&std::env::var_os("CHOICES").unwrap()).join("tuning-1");
        assert_eq!(folder.read_dir().unwrap().count(), 2);
    });
}

#[test]
fn a_test_can_run_each_variant() {
    let xpu = support::xpu();
    for (n, wanted) in [(2, &[40, 7, 0, 30][..]), (3, &[40, 7, 30])] {
        let mut seen = Vec::new();
        each_variant(|| accumulate(&xpu, n, 0).map(|(variant, _)| seen.push(variant))).unwrap();
        assert_eq!(seen, wanted);
    }
}

#[test]
fn checked_mode_checks_every_variant() {
    let xpu = Xpu::cpu().unwrap().checked(Checks::default());
    assert_eq!(accumulate(&xpu, 4, 0).unwrap().0, 40);
    let Err(Error::Fault(fault)) = accumulate(&xpu, 4, 1) else {
        panic!("the last variant writes past the end");
    };
    assert!(fault.to_string().contains("(with ms = 30)"), "{fault}");
    assert_error(accumulate(&xpu, 4, -1), &["no such group (with ms = 7)"]);
}
