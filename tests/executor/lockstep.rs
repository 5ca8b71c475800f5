//! Plain kernels that run a work-group at a time, and launches that run in the caller's thread.

use tch_xpu::{Result, Xpu};

use crate::cases::{self, expect, random};
use crate::support;

/// On the unchecked executor alone.
fn run(case: &str, input: &[i32], outputs: usize) -> Result<Vec<i32>> {
    let cpu = Xpu::cpu()?;
    let signature = format!("{case}(input: In<i32, [m]>, output: InOut<i32, [n]>, queue)");
    // SAFETY: every case has this signature, and its test gives it the sizes that it needs.
    let kernel = unsafe { cases::open("lockstep", &cpu).kernel(&signature) }?;
    let mut output = support::on(&cpu, &vec![0; outputs]);
    kernel.launch(&[(&support::on(&cpu, input)).into(), (&mut output).into()])?;
    Ok(support::values(&output))
}

#[test]
fn a_kernel_runs_in_lockstep_unless_that_could_hide_a_fault_or_hang() {
    // A division and a call of the library; a count. Then an assertion, a trap, a spin and an array.
    let ways = run("which_way", &[1, 1, 0], 8).unwrap();
    assert_eq!(ways[..6], [1, 1, 0, 0, 0, 0]);
}

#[test]
fn groups_of_any_shape_have_their_ids_and_a_gpus_sub_groups() {
    for local in [[2, 3, 32], [1, 1, 41], [3, 5, 7], [4, 16, 16], [1, 1, 1]] {
        let global = [2 * local[0], 3 * local[1], 2 * local[2]];
        let linear = |at: [i32; 3], of: [i32; 3]| (at[0] * of[1] + at[1]) * of[2] + at[2];
        let size: i32 = local.iter().product();
        let of_item = |id: i32| {
            let at = [
                id / global[2] / global[1],
                id / global[2] % global[1],
                id % global[2],
            ];
            let own = linear([0, 1, 2].map(|d| at[d] % local[d]), local);
            let opposite = [0, 1, 2].map(|d| at[d] + local[d] - 1 - 2 * (at[d] % local[d]));
            let sub_group = (size - own / 16 * 16).min(16);
            [linear(opposite, global), (size - 1 - own) % 16, sub_group]
        };
        let wanted = Vec::from_iter((0..12 * size).flat_map(of_item));
        expect("lockstep", "opposites", &local, &wanted);
    }
}

/// Checked mode runs them on the executor's own loop, and `run_on` compares the two.
#[test]
fn every_collective_gives_what_it_does_on_the_own_loop() {
    for [rows, columns] in [[1, 96], [1, 41], [2, 32], [1, 6], [3, 64]] {
        let items = 3 * rows * columns;
        let x = Vec::from_iter(random::<u8>(items, 5).iter().map(|x| i32::from(x % 9)));
        let input = [&[rows as i32, columns as i32], &x[..]].concat();
        let output = vec![0; 36 * 16 * items];
        let got = cases::run_on("collectives", "all_collectives", &input, &output);
        // The second launch begins with each work-group's sum.
        assert_eq!(got[16 * items], x[..items / 3].iter().sum::<i32>());
    }
}

#[test]
fn large_variables_outlast_a_barrier() {
    let picks = Vec::from_iter(random::<u16>(4096, 3).iter().map(|x| i32::from(x % 4096)));
    let wanted = Vec::from_iter(picks.iter().zip(0..).map(|(pick, id)| pick * id));
    assert_eq!(run("large_variables", &picks, 4096).unwrap(), wanted);
}

#[test]
fn the_device_libraries_are_there() {
    let x = Vec::from_iter(random::<i8>(256, 4).into_iter().map(i32::from));
    let weight = |x: &i32| (f64::from(*x) / 16.0).exp();
    for (x, got) in x
        .chunks(64)
        .zip(run("library_math", &x, 256).unwrap().chunks(64))
    {
        let total: f64 = x.iter().map(weight).sum();
        let is_near =
            |(x, got): (&i32, &i32)| (1e6 * weight(x) / total - f64::from(*got)).abs() < 2.0;
        assert!(x.iter().zip(got).all(is_near), "{got:?}");
    }
}

#[test]
fn quotients_and_roots_are_correctly_rounded_and_keep_subnormals() {
    let x = Vec::from_iter(
        random::<u32>(8192, 6)
            .iter()
            .map(|x| f32::from_bits(x % 0x7f80_0000)),
    );
    let wanted = Vec::from_iter(x.chunks(2).flat_map(|it| [it[0] / it[1], it[0].sqrt()]));
    expect("lockstep", "rounded", &x, &wanted);
}

#[test]
fn one_lanes_trap_fails_the_launch() {
    for (case, input, message) in [
        ("quotient", [5, 0], "division by zero"),
        ("quotient", [i32::MIN, -1], "division that overflows"),
        ("wide_rest", [5, 0], "division by zero"),
        ("far_read", [1, 0], "an address without memory"),
    ] {
        support::assert_error(run(case, &input, 256), &[case, message]);
        assert_eq!(
            run("quotient", &[-42, -1], 256).unwrap()[36..39],
            [0, 42, 0]
        );
    }
}

#[test]
fn a_kernel_on_an_idle_queue_runs_at_once_and_any_other_in_its_turn() {
    assert_eq!(run("at_once", &[9], 2).unwrap(), [9, 9]);
    for way in 0..5 {
        assert_eq!(run("in_order", &[way], 2).unwrap()[1], 7, "way {way}");
    }
}

/// The other tests take the widest instructions that the processor has.
#[test]
fn a_variable_forces_the_instructions() {
    if support::is_child() {
        let (isa, result) = (std::env::var("TCH_XPU_ISA"), run("at_once", &[9], 2));
        if isa.unwrap() == "sse" {
            return support::assert_error(result, &["TCH_XPU_ISA is `sse`", "`avx512`"]);
        }
        groups_of_any_shape_have_their_ids_and_a_gpus_sub_groups();
        a_kernel_runs_in_lockstep_unless_that_could_hide_a_fault_or_hang();
        every_collective_gives_what_it_does_on_the_own_loop();
        quotients_and_roots_are_correctly_rounded_and_keep_subnormals();
        the_device_libraries_are_there();
        one_lanes_trap_fails_the_launch();
        crate::products::products_of_reals();
        return crate::products::products_of_eight_columns();
    }
    for isa in ["AVX2", "avx512", "sse"] {
        if isa == "avx512" && !is_x86_feature_detected!("avx512vl") {
            support::not_tested("this processor has no AVX-512");
            continue;
        }
        let (report, _) = support::succeed(support::child().env("TCH_XPU_ISA", isa));
        assert!(report.contains("1 passed"), "{report}");
    }
}
