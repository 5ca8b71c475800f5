//! Checked mode refuses what a GPU would, though the CPU would forgive it.

use tch_xpu::checked::Checks;
use tch_xpu::checked::FaultKind::*;
use tch_xpu::{Error, Library};
use tch_xpu_build::Kernels;

use crate::cases::source;
use crate::checked::{assert_at, assert_line, caught, checked, marked, run, run_in};
use crate::support;

#[test]
fn each_hazard_is_a_fault_on_its_line() {
    for (name, n, kind, words) in [
        (
            "large_group",
            16 * 128,
            Hardware,
            "128 threads, and bmg runs at most 64",
        ),
        ("bad_prefetch", 16, Surface, "multiple of 16, not 72"),
        (
            "split_without_fence",
            32,
            SlmRace,
            "with the write of local work-item 0",
        ),
        (
            "esimd_hand_over",
            32,
            ItemRace,
            "with the write of local work-item 1",
        ),
        (
            "local_fence_only",
            64,
            ItemRace,
            "a fence for global memory",
        ),
        ("global_fence_only", 64, SlmRace, "a fence for SLM"),
        (
            "other_sub_group",
            64,
            ItemRace,
            "with the write of local work-item 15",
        ),
        (
            "shared_element",
            64,
            ItemRace,
            "a write races with the write",
        ),
        ("slm_never_cleared", 64, ReadUnwritten, "4 bytes of SLM"),
        ("counter_never_cleared", 64, ReadUnwritten, "of group [1]"),
        (
            "output_never_cleared",
            64,
            ReadUnwritten,
            "64 times, within y[:]",
        ),
        (
            "output_never_cleared",
            1 << 17,
            ReadUnwritten,
            "131072 times",
        ),
        ("kept_rows", 9 * 16, PrivateOutside, "the launch ended here"),
        ("kept_rows", 100 * 16, PrivateOutside, ""),
        ("private_by_one", 32, PrivateOutside, ""),
        (
            "smashed_stack",
            32,
            PrivateOutside,
            "would damage the stack",
        ),
        ("into_next_array", 32, SlmOutside, "outside the 128 of SLM"),
        ("misaligned_vector", 32, Misaligned, "aligned to 8 bytes"),
        ("misaligned_copy", 32, Misaligned, "aligned to 8 bytes"),
        ("missing_lane", 32, Undefined, "does not exist"),
        (
            "early_return",
            32,
            Barrier,
            "31 work-item(s) of group 0 wait",
        ),
        (
            "long_copy",
            32,
            ReadOutside,
            "132 bytes reaches outside the tensor's 128",
        ),
        ("long_fill", 32, WriteOutside, "within y[32]"),
        (
            "short_workspace",
            32,
            WriteOutside,
            "byte 124 of the dispatcher's allocation",
        ),
        ("waiting", 32, Waits, "its dispatcher waits"),
        ("merged_stores", 32, WriteOutside, "byte 128 of `y`"),
        ("merged_plain_stores", 32, WriteOutside, "byte 140 of `y`"),
    ] {
        println!("{name}");
        let fault = caught(name, "Out", n, kind);
        assert!(fault.text().contains(words), "{fault}");
        assert_line(&fault);
    }
}

#[test]
fn a_race_has_the_lines_of_both_sides() {
    let fault = caught("local_fence_only", "Out", 32, ItemRace);
    assert_eq!(fault.other_lines[0], marked("OTHER", "local_fence_only"));
    let fault = caught("shared_residual", "InOut", 8 * 16, GroupRace);
    assert_eq!(
        fault.other_lines[0].line,
        fault.lines[0].line + 1,
        "{fault}"
    );
    let fault = caught("early_refill", "Out", 8 * 16, SlmRace);
    assert_eq!(
        fault.other_lines[0].line,
        fault.lines[0].line + 2,
        "{fault}"
    );
}

#[test]
fn values_that_nothing_wrote_are_nan() {
    let nans = |corrected| {
        let outcome = run(
            &checked(Checks::default()),
            "unset_values",
            "Out",
            64,
            corrected,
        );
        outcome.result.unwrap();
        Vec::from_iter((0..64).filter(|&i| outcome.y[i].is_nan()))
    };
    assert_eq!(
        nans(false),
        Vec::from_iter((0..16).chain(24..32).chain(40..64))
    );
    assert_eq!(nans(true), [0; 0]);
}

#[test]
fn a_block_of_one_element_needs_only_its_alignment() {
    let outcome = run(
        &checked(Checks::default()),
        "reduction_slots",
        "Out",
        4,
        true,
    );
    outcome.result.unwrap();
    assert_eq!(outcome.y, [10.0; 4]);
}

#[test]
fn limits_are_those_of_the_targets_and_the_register_mode() {
    let xpu = checked(Checks::default());
    let open = |name: &str, file, kernels: &mut Kernels| {
        let kernels = kernels.file(source(file)).targets(["cpu"]).check(true);
        // SAFETY: it was just built from the tests' own source.
        unsafe { Library::open(&xpu, support::build(name, kernels)) }.unwrap()
    };
    let fault = caught("own_registers", "Out", 64 * 16, Hardware);
    assert!(
        fault.detail.ends_with("at most 32 with 256 registers"),
        "{fault}"
    );
    for name in ["large_group", "large_slm"] {
        run(&xpu, name, "Out", 64 * 16, false).result.unwrap();
    }

    let mut kernels = Kernels::new("hazards");
    let arc = open(
        "hazards_on_arc",
        "hazards",
        kernels.needs(["dpasw"]).grf(256),
    );
    for (name, words) in [
        (
            "large_group",
            "64 threads, and dg2 runs at most 32 with 256 registers",
        ),
        (
            "large_slm",
            "65540 bytes of SLM, and dg2 gives it at most 65536",
        ),
    ] {
        let fault = run_in(&arc, &xpu, name, "Out", 64 * 16, false).fault();
        assert!(fault.detail.ends_with(words), "{fault}");
        run_in(&arc, &xpu, name, "Out", 64 * 16, true)
            .result
            .unwrap();
    }
    let fault = run_in(&arc, &xpu, "bad_prefetch", "Out", 16, true).fault();
    assert_eq!(fault.detail, "dg2 has no 2-D block messages");

    let narrow = open("narrow_on_bmg", "narrow", &mut Kernels::new("narrow"));
    for (name, words) in [
        ("dpas_f16_narrow", "dpas of 8 columns"),
        ("dpasw_f16", "dpasw"),
    ] {
        let signature = format!("{name}(x: In<u8, [m]>, y: InOut<u8, [n]>, queue)");
        let (x, mut y) = (
            support::on(&xpu, &[0u8; 8192]),
            support::on(&xpu, &[0u8; 8192]),
        );
        // SAFETY: the cases have this signature, and use less than that.
        let kernel = unsafe { narrow.kernel(&signature) }.unwrap();
        let result = kernel.launch(&[(&x).into(), (&mut y).into()]);
        support::assert_error(
            result,
            &[&format!("(hardware): bmg has no {words}"), "narrow.cpp:"],
        );
    }
}

#[test]
fn a_stray_write_is_blamed_on_the_tensor_that_its_pointer_came_from() {
    let xpu = checked(Checks::default());
    let signature =
        "into_neighbour(x: InOut<f32, [m]>, y: InOut<f32, [m]>, n: i32, ok: i32, queue)";
    // SAFETY: this is its signature, and checked mode stops its fault.
    let kernel = unsafe { crate::cases::open("hazards", &xpu).kernel(signature) }.unwrap();
    let stray = |m: i64, at: i64| {
        let pool = support::on(&xpu, &vec![0f32; 2 * m as usize + 64]);
        let (mut x, mut y) = (pool.narrow(0, 0, m), pool.narrow(0, m + 16, m));
        let result = kernel.launch(&[
            (&mut x).into(),
            (&mut y).into(),
            (at as i32).into(),
            0.into(),
        ]);
        assert!(support::values::<f32>(&pool).iter().all(|it| *it == 0.0));
        let Err(Error::Fault(fault)) = result else {
            panic!("{result:?}");
        };
        fault
    };
    for at in [64 + 20, 2 * 64 + 16, -1, 1 << 30] {
        let fault = stray(64, at);
        assert_at(&fault, Some("x"), 4 * at, &[0]);
        assert!(!fault.is_guess);
    }
    // These are too large to be set apart.
    let fault = stray(5 << 20, (10 << 20) + 16);
    assert!(
        fault.is_guess && fault.text().contains("own tensor is unknown"),
        "{fault}"
    );
}
