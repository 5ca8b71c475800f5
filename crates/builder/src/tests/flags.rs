//! Flags as a CMake project has them. The command's tests give the same to the real compiler.

use super::*;

fn with(flags: &[&str]) -> Kernels {
    let mut kernels = kernels();
    flags.iter().for_each(|flag| _ = kernels.flag(flag));
    kernels
}

#[test]
fn a_linker_option_keeps_its_value() {
    let machine = Machine::new();
    machine.install_library("project/my libs/libmine.so", "int mine() { return 1; }");
    machine.write(
        "project/a.cpp",
        "int mine(); extern \"C\" int a() { return mine(); }",
    );
    machine.write("project/flags", "\u{feff}-L 'my libs'\r\n-l mine\r\n");
    for flags in [
        &[
            "-L",
            "my libs",
            "-l",
            "mine",
            "-fvisibility=hidden",
            "-shared",
            "-c",
        ][..],
        &["-Xlinker", "-Lmy libs", "-Xlinker", "-lmine", "-z", "now"],
        &["my libs/libmine.so"],
        &["@flags"],
    ] {
        assert_eq!(
            exports(&machine.build(&with(flags)).unwrap()),
            ["a"],
            "{flags:?}"
        );
    }
}

#[test]
fn gpus_among_the_flags_give_way_to_the_targets_with_a_word() {
    let machine = Machine::new();
    let flags = [
        "-fsycl-targets=spir64_gen",
        "-Xs",
        "-device pvc,bmg -options -doubleGRF",
    ];
    let built = machine.build(with(&flags).targets(["bmg"])).unwrap();
    assert_has(
        built.warnings.concat(),
        &["`-device pvc,bmg` has no effect", "add pvc to"],
    );
    let calls = machine.take_calls("tools").concat().join("|");
    assert_has(
        &calls,
        &["|-Xsycl-target-backend=spir64_gen|-options -doubleGRF|"],
    );
    assert!(
        !calls.contains("pvc") && !calls.contains("-fsycl-targets=spir64_gen|"),
        "{calls}"
    );
}

#[test]
fn flags_that_make_no_sense_are_named() {
    let machine = Machine::new();
    machine.write("project/loop", "@loop");
    machine.write("project/open", "-DA='b");
    for (flag, cause) in [
        ("-L", "-L needs a value"),
        ("@absent", "cannot read absent"),
        ("@loop", "names itself"),
        ("@open", "an open quote"),
    ] {
        assert_has(machine.build(&with(&[flag])).unwrap_err(), &[cause]);
    }
}
