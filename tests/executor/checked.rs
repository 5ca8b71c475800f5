//! Checked mode catches each faulty kernel, and passes its corrected form.

use tch_xpu::checked::FaultKind::{self, *};
use tch_xpu::checked::{Checks, Fault, SourceLine};
use tch_xpu::tch::{Device, Kind, Tensor};
use tch_xpu::{Error, Library, Xpu, XpuKind, XpuTensor};

use crate::cases::{open, source};
use crate::support;

const GUARD: f32 = -7.0;

pub struct Outcome {
    pub result: tch_xpu::Result<()>,
    pub y: Vec<f32>,
}

impl Outcome {
    #[track_caller]
    pub fn fault(self) -> Fault {
        match self.result {
            Err(Error::Fault(fault)) => *fault,
            other => panic!("wanted a fault, found {other:?}"),
        }
    }
}

/// The source that has this kernel.
fn source_of(name: &str) -> (&'static str, String) {
    let read = |file| (file, std::fs::read_to_string(source(file)).unwrap());
    let hazards = read("hazards");
    let is_there = hazards.1.split(['(', ')', ',']).any(|word| word == name);
    if is_there { hazards } else { read("faults") }
}

pub fn run(xpu: &Xpu, name: &str, access: &str, n: i64, corrected: bool) -> Outcome {
    run_in(
        &open(source_of(name).0, xpu),
        xpu,
        name,
        access,
        n,
        corrected,
    )
}

/// Runs a faulty kernel on x = 1, 2, 3... and y = 0. Neither x nor what lies around y may change.
pub fn run_in(
    library: &Library,
    xpu: &Xpu,
    name: &str,
    access: &str,
    n: i64,
    corrected: bool,
) -> Outcome {
    let signature =
        format!("{name}(x: In<f32, [n]>, y: {access}<f32, [n]>, n: i32, ok: i32, queue)");
    // SAFETY: a faulty kernel runs only in checked mode, or has a fault that leaves memory alone.
    let kernel = unsafe { library.kernel(&signature) }.unwrap();
    let inside = |values: Tensor| {
        let all = Tensor::full([n + 8192], f64::from(GUARD), (Kind::Float, Device::Cpu));
        all.narrow(0, 4096, n).copy_(&values);
        all.to_xpu(xpu).unwrap()
    };
    let counting = Tensor::arange(n, (Kind::Float, Device::Cpu)) + 1;
    let (around_x, around_y) = (inside(counting.copy()), inside(counting.zeros_like()));
    let before = support::values::<f32>(&around_x);
    let (x, mut y) = (around_x.narrow(0, 4096, n), around_y.narrow(0, 4096, n));
    let result = kernel.launch(&[(&x).into(), (&mut y).into(), i32::from(corrected).into()]);
    assert_eq!(support::values::<f32>(&around_x), before);
    let mut around = support::values::<f32>(&around_y);
    let y = around.drain(4096..4096 + n as usize).collect();
    assert_eq!(around, [GUARD; 8192]);
    Outcome { result, y }
}

/// The rig if that is under test, else the CPU executor.
pub fn checked(checks: Checks) -> Xpu {
    let own = Some(support::xpu()).filter(|xpu| xpu.kind() != XpuKind::Gpu);
    own.unwrap_or_else(|| Xpu::cpu().unwrap()).checked(checks)
}

/// The fault of the faulty form, given that the corrected one passes.
#[track_caller]
pub fn caught(name: &str, access: &str, n: i64, kind: FaultKind) -> Fault {
    let xpu = checked(Checks::default());
    let fault = run(&xpu, name, access, n, false).fault();
    assert_eq!((&*fault.kernel, fault.kind), (name, kind), "{fault}");
    run(&xpu, name, access, n, true)
        .result
        .unwrap_or_else(|e| panic!("corrected: {e}"));
    fault
}

#[track_caller]
pub fn assert_at(fault: &Fault, argument: Option<&str>, offset: i64, item: &[u64]) {
    let found = (fault.argument.as_deref(), fault.offset, &*fault.item);
    assert_eq!(found, (argument, offset, item), "{fault}");
}

/// The line that has this word, and then the kernel's name, in its comment.
pub fn marked(word: &str, kernel: &str) -> SourceLine {
    let (file, text) = source_of(kernel);
    let at = text
        .lines()
        .position(|line| line.ends_with(&format!("{word} {kernel}")));
    SourceLine {
        file: format!("tests/executor/kernels/{file}.cpp"),
        line: at.unwrap() as u32 + 1,
    }
}

/// The fault's own line must be the one marked for its kernel.
#[track_caller]
pub fn assert_line(fault: &Fault) {
    assert_eq!(
        fault.lines.first(),
        Some(&marked("FAULT", &fault.kernel)),
        "{fault}"
    );
}

#[test]
fn spare_work_items_write_past_the_end() {
    let fault = caught("spare_items", "Out", 11 * 16, WriteOutside);
    assert_at(&fault, Some("y"), 11 * 64, &[11]);
    assert_eq!(fault.group, [1]);
    assert_line(&fault);
    let parts = [
        "`spare_items`",
        "write-outside",
        "byte 704 of `y`",
        "work-item [11]",
        "faults.cpp:",
    ];
    support::assert_error::<()>(Err(Error::Fault(fault.into())), &parts);
}

#[test]
fn rows_from_64_on_are_never_written() {
    let fault = caught("missed_rows", "Out", 65 * 16, Unwritten);
    assert_at(&fault, Some("y"), 64 * 64, &[]);
    assert_eq!(
        fault.detail,
        "elements 1024 to 1039, of 1040, were never written"
    );
}

#[test]
fn every_group_reads_a_residual_that_group_0_overwrites() {
    let fault = caught("shared_residual", "InOut", 8 * 16, GroupRace);
    assert_at(&fault, Some("y"), 0, &[1]);
    assert_eq!(fault.detail, "a read races with the write of work-group 0");
    assert_line(&fault);
}

#[test]
fn slm_is_refilled_while_neighbours_still_read_it() {
    let fault = caught("early_refill", "Out", 8 * 16, SlmRace);
    // Work-item 3 has read the row of work-item 0, which then refills it.
    assert_at(&fault, None, 0, &[0]);
    assert!(fault.detail.contains("with the read of local work-item 3"));
    assert_line(&fault);
}

#[test]
fn a_named_barrier_orders_only_those_who_meet_at_it() {
    caught("wrong_partner", "Out", 8 * 16, SlmRace);
}

#[test]
fn accesses_that_break_the_signature() {
    assert_at(
        &caught("tail_read", "Out", 40, ReadOutside),
        Some("x"),
        128,
        &[2],
    );
    assert_at(
        &caught("input_write", "Out", 32, WriteToInput),
        Some("x"),
        0,
        &[0],
    );
    assert_at(
        &caught("copied_output", "Out", 64, Unwritten),
        Some("y"),
        192,
        &[],
    );
}

#[test]
fn accesses_that_break_the_rules_of_the_hardware() {
    assert_at(&caught("small_slm", "Out", 32, SlmOutside), None, 16, &[0]);
    assert_at(
        &caught("misaligned_store", "Out", 32, Misaligned),
        Some("y"),
        4,
        &[0],
    );
    assert!(
        caught("narrow_surface", "Out", 64, Surface)
            .detail
            .ends_with("not 32")
    );
    caught("wide_region", "Out", 32, Region);
}

#[test]
fn a_select_as_large_as_its_parent_is_the_parent_and_a_fault() {
    caught("ignored_stride", "Out", 16, Region);
    let xpu = checked(Checks::default().allow(Region));
    let y = |corrected| run(&xpu, "ignored_stride", "Out", 16, corrected).y;
    assert_eq!(y(false), (1..=16).map(|v| v as f32).collect::<Vec<_>>());
    assert_eq!(y(true), [4.0; 16]);
}

#[test]
fn groups_may_write_the_same_value_or_meet_through_an_atomic() {
    assert_at(
        &caught("overlapping_tail", "Out", 40, GroupRace),
        Some("y"),
        96,
        &[2],
    );
    caught("last_group_sums", "InOut", 64, GroupRace);
}

#[test]
fn plain_sycl_is_checked_too() {
    let fault = caught("plain_overrun", "Out", 100, WriteOutside);
    assert_at(&fault, Some("y"), 400, &[99]);
    assert_line(&fault);
    assert_at(
        &caught("plain_shared_flag", "Out", 100, GroupRace),
        Some("y"),
        0,
        &[1],
    );
    assert_eq!(caught("plain_local_race", "Out", 32, SlmRace).more, []);
}

#[test]
fn a_kind_of_fault_can_be_allowed_by_the_caller_or_the_kernel() {
    let expected: Vec<_> = (2..42).map(|v| v as f32).collect();
    let allowing = Checks::default().allow(ReadOutside);
    for (name, checks) in [
        ("tail_read", allowing),
        ("declared_tail_read", Checks::default()),
    ] {
        let outcome = run(&checked(checks), name, "Out", 40, false);
        outcome.result.unwrap();
        assert_eq!(outcome.y, expected);
    }
    // An allowed write outside still does not take place, as `run` sees.
    let lenient = checked(Checks::default().allow(WriteOutside));
    run(&lenient, "spare_items", "Out", 48, false)
        .result
        .unwrap();
}

#[test]
fn poison_shows_past_the_edge_of_a_surface() {
    let edge = |poison| {
        let xpu = checked(Checks::default().poison(poison));
        let outcome = run(&xpu, "narrow_surface", "Out", 64, true);
        outcome.result.unwrap();
        (outcome.y[31], outcome.y[32].to_bits())
    };
    assert_eq!([edge(false), edge(true)], [(32.0, 0), (32.0, u32::MAX)]);
}

#[test]
fn the_environment_switches_both_the_build_and_the_load() {
    if !support::is_child() {
        let mut command = support::child();
        command
            .env("TCH_XPU_CHECK", "1")
            .env("TCH_XPU_CHECK_OPTIONS", "unwritten, poison");
        return assert!(support::succeed(&mut command).0.contains("1 passed"));
    }
    let xpu = Xpu::cpu().unwrap();
    assert_eq!(
        xpu.checks(),
        Some(Checks::default().allow(Unwritten).poison(true))
    );
    let mut kernels = tch_xpu_build::Kernels::new("faults");
    let path = support::build(
        "executor_switched",
        kernels.file(source("faults")).targets(["cpu"]),
    );
    let signature = "input_write(x: In<f32, [n]>, y: Out<f32, [n]>, n: i32, ok: i32, queue)";
    // SAFETY: this is its signature, and the fault stays inside `x`.
    let kernel = unsafe {
        tch_xpu::Library::open(&xpu, path)
            .unwrap()
            .kernel(signature)
    };
    let (x, mut y) = (
        support::on(&xpu, &[0f32; 16]),
        support::on(&xpu, &[0f32; 16]),
    );
    let result = kernel
        .unwrap()
        .launch(&[(&x).into(), (&mut y).into(), 0.into()]);
    support::assert_error(result, &["write-to-input"]);
}

#[test]
fn what_a_gpu_does_its_own_way_is_a_fault() {
    for (name, item) in [
        ("wide_shift", 31),
        ("float_past_int8", 31),
        ("lanes_past_int8", 1),
    ] {
        let fault = caught(name, "Out", 64, Undefined);
        assert_eq!(fault.item, [item]);
        assert_line(&fault);
    }
}

#[test]
fn a_dispatcher_that_catches_a_failure_goes_on() {
    let xpu = Xpu::cpu().unwrap().checked(Checks::default());
    let outcome = run(&xpu, "falls_back", "Out", 3, false);
    outcome.result.unwrap();
    assert_eq!(outcome.y, [1.0, 2.0, 3.0]);
}

#[test]
fn work_that_is_left_on_another_queue_fails_the_launch() {
    let xpu = Xpu::cpu().unwrap().checked(Checks::default());
    run(&xpu, "own_queue", "Out", 3, true).result.unwrap();
    // A kernel that ends before its dispatcher is no fault, which a stalled thread can bring about.
    let mut errors = (0..3).filter_map(|_| run(&xpu, "own_queue", "Out", 3, false).result.err());
    let error = errors.next().unwrap().to_string();
    assert!(error.contains("a queue of its own"), "{error}");
    // Unchecked, it is never lost either.
    let outcome = run(&Xpu::cpu().unwrap(), "own_queue", "Out", 3, false);
    assert_eq!(outcome.y, [1.0, 2.0, 3.0]);
}

/// Large outputs are first tried on every core.
#[test]
fn a_large_launch_has_the_same_faults_every_time() {
    const N: i64 = 1 << 17;
    for _ in 0..3 {
        let fault = caught("plain_overrun", "Out", N, WriteOutside);
        assert_at(&fault, Some("y"), 4 * N, &[N as u64 - 1]);
        assert_line(&fault);
        let fault = caught("plain_shared_flag", "Out", N, GroupRace);
        assert_at(&fault, Some("y"), 0, &[1]);
        let fault = caught("spare_items", "Out", N + 48, WriteOutside);
        assert_at(&fault, Some("y"), 4 * (N + 48), &[N as u64 / 16 + 3]);
        let fault = caught("missed_rows", "Out", N + 16, Unwritten);
        assert_at(&fault, Some("y"), 4 * N, &[]);
    }
    let right = run(&checked(Checks::default()), "plain_overrun", "Out", N, true);
    assert!(right.y.iter().zip(1..).all(|(&y, x)| y == x as f32));
}
