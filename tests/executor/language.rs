//! Queries, forms of launch and kinds of memory, with the values that their specifications give.

use tch_xpu::Xpu;
use tch_xpu::checked::Checks;

use crate::cases::{expect, open, random};
use crate::support;

const SOURCE: &str = "language";

#[test]
fn the_executor_runs_what_it_reports() {
    expect(SOURCE, "largest_group", &[0], &[1024, 128 << 10, 1024]);
    expect(SOURCE, "kernel_query", &[0], &[1024, 32, 32]);
}

#[test]
fn a_free_function_gets_its_arguments_and_its_sub_groups() {
    let input = Vec::from_iter(0..128);
    let expected = Vec::from_iter(input.iter().map(|i| 3 * i + i % 32));
    expect::<i32, i32>(SOURCE, "free_function", &input, &expected);
}

#[test]
fn a_specialization_constant_holds_for_one_command_group() {
    expect(SOURCE, "constants", &[0], &[5, 7, 20, 2, 7, 2]);
}

#[test]
fn scratch_memory_lies_beside_accessors_and_a_split_barrier_orders_it() {
    let input = Vec::from_iter(0..64);
    let expected = Vec::from_iter((0..64).map(|i| (i ^ 31) + 1000 * (i % 32)));
    expect::<i32, i32>(SOURCE, "scratch_and_split_barrier", &input, &expected);
}

#[test]
fn a_queue_launches_with_an_event_or_a_property() {
    let expected = Vec::from_iter((0..32).map(|i| 62 - 2 * i));
    expect::<i32, i32>(
        SOURCE,
        "scratch_with_no_handler",
        &Vec::from_iter(0..32),
        &expected,
    );
}

#[test]
fn lanes_shuffle_after_others_have_returned() {
    let expected = Vec::from_iter((0..32).map(|i| if i < 22 { i ^ 1 } else { 0 }));
    expect(SOURCE, "shuffle_after_return", &[22, 1], &expected);
}

#[test]
fn a_shuffle_that_has_no_answer_here_fails() {
    let cpu = Xpu::cpu().unwrap();
    let launch = |xpu: &Xpu, case: &str, input: &[i32]| {
        let signature = format!("{case}(x: In<i32, [2]>, y: InOut<i32, [32]>, queue)");
        // SAFETY: the cases have this signature.
        let kernel = unsafe { open(SOURCE, xpu).kernel(&signature) }.unwrap();
        let (x, mut y) = (support::on(xpu, input), support::on(xpu, &[0; 32]));
        kernel.launch(&[(&x).into(), (&mut y).into()])
    };
    for (xpu, place) in [(cpu.checked(Checks::default()), "language.cpp:"), (cpu, "")] {
        let returned = launch(&xpu, "shuffle_after_return", &[22, 2]);
        support::assert_error(returned, &["a shuffle reads lane", "has returned", place]);
        let branch = launch(&xpu, "shuffle_in_a_branch", &[8, 0]);
        support::assert_error(branch, &["a barrier that the others never reach"]);
    }
}

#[test]
fn each_work_item_has_its_own_private_variable() {
    let input = Vec::from_iter((0..8).map(|i| 100 * i));
    let expected = Vec::from_iter((0..8).map(|i| 101 * i));
    expect::<i32, i32>(SOURCE, "private_variable", &input, &expected);
}

#[test]
fn slm_allocators_are_packed() {
    expect(SOURCE, "packed_allocators", &[0], &[4, 10]);
}

#[test]
fn inline_assembly_takes_whole_vectors() {
    let input = random::<i32>(32, 1);
    let expected = Vec::from_iter((0..16).map(|i| input[i].wrapping_add(input[16 + i])));
    expect(SOURCE, "assembly", &input, &expected);
}
