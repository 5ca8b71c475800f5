//! What checked mode reports, what it can be told to allow, and its orders and samples.

use tch_xpu::Error;
use tch_xpu::checked::Checks;
use tch_xpu::checked::FaultKind::*;
use tch_xpu::tch::Kind;

use crate::cases::open;
use crate::checked::{assert_line, caught, checked, marked, run};
use crate::support;

#[test]
fn a_report_has_every_fault_with_its_indices_and_its_line() {
    let xpu = checked(Checks::default());
    let signature =
        "two_faults(x: In<f32, [rows, 16]>, y: Out<f32, [rows, 16]>, n: i32, ok: i32, queue)";
    // SAFETY: this is its signature, and checked mode stops its faults.
    let kernel = unsafe { open("hazards", &xpu).kernel(signature) }.unwrap();
    let [x, mut y] = [(); 2].map(|()| xpu.zeros([64, 16], Kind::Float).unwrap());
    let result = kernel.launch(&[(&x).into(), (&mut y).into(), 1024.into(), 0.into()]);
    let [read, write] = ["FAULT", "OTHER"].map(|word| marked(word, "two_faults"));
    let (file, call) = (&read.file, write.line + 2);
    let fix = "usual fix: have spare work-items return, and mask or shorten the last block";
    let wanted = format!(
        "kernel `two_faults` has a fault (read-outside): a read of 64 bytes reaches outside the tensor's 4096
  at byte 4096 of `x`
  12 times, within x[64..76, :] of [64, 16]
  by work-item [64], of group [64]
  in {file}:{}
    | const Row row(x + 16 * id); // FAULT two_faults
  in {file}:{call}
  {fix}
kernel `two_faults` has a fault (write-outside): a write of 64 bytes reaches outside the tensor's 4096
  at byte 4096 of `y`
  12 times, within y[64..76, :] of [64, 16]
  by work-item [64], of group [64]
  in {file}:{}
    | row.copy_to(y + 16 * id); // OTHER two_faults
  in {file}:{call}
  {fix}",
        read.line, write.line
    );
    assert_eq!(result.unwrap_err().to_string(), wanted);
}

#[test]
fn a_fault_can_be_allowed_by_its_argument_or_its_line() {
    let (none, line) = (Checks::default(), marked("FAULT", "two_faults").line);
    let list = |text: &str| none.with_list(text).unwrap();
    let both = vec![ReadOutside, WriteOutside];
    for (checks, left) in [
        (none.allow_in(ReadOutside, "x"), vec![WriteOutside]),
        (none.allow_in(ReadOutside, "y"), both.clone()),
        (
            none.allow_at(ReadOutside, "hazards.cpp", line),
            vec![WriteOutside],
        ),
        (
            none.allow_at(WriteOutside, "hazards.cpp", line),
            both.clone(),
        ),
        (none.allow_at(ReadOutside, "zards.cpp", line), both.clone()),
        (list("@y"), vec![ReadOutside]),
        (list("two_faults/write-outside"), vec![ReadOutside]),
        (list("another/write-outside"), both.clone()),
    ] {
        let fault = run(&checked(checks), "two_faults", "Out", 32, false).fault();
        assert_eq!(
            Vec::from_iter(fault.all().map(|it| it.kind)),
            left,
            "{checks:?}"
        );
    }
    let outcome = run(&checked(list("@x @y")), "two_faults", "Out", 32, false);
    outcome.result.unwrap();
    assert!(outcome.y.iter().zip(1..).all(|(&y, x)| y == x as f32));

    let fault = caught("allowed_here", "Out", 32, ReadOutside);
    assert_line(&fault);
    assert_eq!(fault.more, []);
    let kept = run(
        &checked(list("unwritten@y")),
        "missed_rows",
        "Out",
        65 * 16,
        false,
    );
    assert_eq!((kept.result.is_ok(), kept.y[64 * 16]), (true, 0.0));
}

#[test]
fn a_seed_shuffles_groups_and_work_items_and_repeats() {
    let turns = |seed| {
        let outcome = run(
            &checked(Checks::default().seed(seed)),
            "turns",
            "InOut",
            105,
            true,
        );
        outcome.result.unwrap();
        Vec::from_iter(outcome.y[..104].iter().map(|turn| *turn as usize))
    };
    let in_order = Vec::from_iter(1..=104);
    assert_eq!(turns(0), in_order);
    let mut shuffled = turns(7);
    assert!(shuffled == turns(7) && shuffled != turns(8));
    assert!(
        !shuffled
            .chunks(8)
            .map(|group| group.iter().min())
            .is_sorted()
    );
    assert!(!shuffled.chunks(8).all(<[_]>::is_sorted));
    shuffled.sort_unstable();
    assert_eq!(shuffled, in_order);

    let random = Checks::default().with_list("shuffle").unwrap();
    let race = |checks| run(&checked(checks), "plain_shared_flag", "Out", 100, false).fault();
    let fault = race(random);
    let seed = fault.seed.unwrap();
    assert!(fault.to_string().contains(&format!("seed={seed}")));
    assert_eq!(race(Checks::default().seed(seed)), fault);
}

#[test]
fn a_sample_has_the_corners_and_says_that_it_is_one() {
    let xpu = checked(Checks::default().sample(16));
    let fault = run(&xpu, "far_corner", "Out", 32, false).fault();
    assert_line(&fault);
    assert_eq!(fault.group, [0, (1 << 15) - 1]);
    let result = run(&xpu, "far_corner", "Out", 32, true).result;
    assert!(
        matches!(result, Err(Error::Sampled { groups_run: 20, .. })),
        "{result:?}"
    );
    support::assert_error(
        result,
        &["20 of its 1073741824 groups", "outputs are not valid"],
    );
    // A launch that is smaller than the sample is checked in full.
    assert_eq!(
        run(&xpu, "missed_rows", "Out", 65 * 16, false).fault().kind,
        Unwritten
    );
}
