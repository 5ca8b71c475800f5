//! What the executor cannot run is an error that names it, and the process goes on.

use tch_xpu::Xpu;
use tch_xpu_build::Kernels;

use crate::{cases, checked, support};

#[test]
fn what_would_trap_or_hang_fails_the_launch() {
    let xpu = Xpu::cpu().unwrap();
    for (name, message) in [
        ("skipped_barrier", "a barrier that the others never reach"),
        ("plain_division", "division by zero"),
        ("plain_assertion", "assertion failed: ok || i != 3"),
        ("uneven_groups", "no multiple of the work-group size 7"),
    ] {
        support::assert_error(
            checked::run(&xpu, name, "Out", 64, false).result,
            &[name, message],
        );
        checked::run(&xpu, name, "Out", 64, true).result.unwrap();
    }
}

fn build_error(feature: &str) -> String {
    let mut kernels = Kernels::new("unsupported");
    kernels.file(cases::source("unsupported")).targets(["cpu"]);
    let built = kernels
        .define(feature, None)
        .build_to(support::scratch("executor_unsupported"));
    built.unwrap_err().to_string()
}

#[test]
fn what_cannot_be_modelled_does_not_compile() {
    for (feature, parts) in [
        (
            "RAW_SEND",
            &["unsupported.cpp", "cannot model raw_send"][..],
        ),
        (
            "ASSEMBLY",
            &["unsupported.cpp:", "assembly `lrp (M1, 16) %0"],
        ),
        (
            "LANGUAGE",
            &[
                "cannot model parallel_for_work_group",
                "cannot model device_global",
                "cannot model this form of launch",
            ],
        ),
    ] {
        let error = build_error(feature);
        assert!(parts.iter().all(|part| error.contains(part)), "{error}");
    }
}
