//! Targets and options, down to the command line.

use tch_xpu_abi::gpu::{self, FORCE_GMDID};

use super::*;

fn targets(machine: &Machine, names: Option<&str>) -> Result<Built> {
    let mut kernels = Kernels::new("test");
    if let Some(names) = names {
        kernels.targets([names]);
    }
    machine.build(kernels.file("a.cpp").cpu(false))
}

#[test]
fn names_are_read_as_people_type_them() {
    let machine = Machine::new();
    assert_eq!(targets(&machine, Some("BMG")).unwrap().targets, ["bmg"]);
    let built = targets(&machine, Some(" SPIR-V; Xe2-HPG,, 20.1.0 pvc,pvc\r\n")).unwrap();
    assert_eq!(built.targets, ["xe2-hpg", "20.1.0", "pvc", "spirv"]);
    assert_has(
        machine.take_calls("tools").concat().join("|"),
        &["|-device xe2-hpg,20.1.0,pvc|"],
    );
}

#[test]
fn wrong_names_get_advice() {
    let machine = Machine::new();
    for (names, advice) in [
        ("b580", "did you mean `bmg`"),
        ("Arc-Pro-B60", "did you mean `bmg`"),
        ("panther_lake", "did you mean `ptl-h`"),
        ("max1550", "did you mean `pvc`"),
        ("bgm", "did you mean `bmg`"),
        ("nvidia", "such as bmg"),
        ("bmg -options", "unknown target `-options`"),
        ("\"bmg\"", "unknown target"),
        ("ptl-h", "(24.0.1) does not know the target `ptl-h`"),
        ("", "empty"),
        (" , ", "empty"),
        ("cpu", "nothing to build"),
    ] {
        assert_has(targets(&machine, Some(names)).unwrap_err(), &[advice]);
    }
    let none = Kernels::new("test").file("a.cpp").targets([""; 0]).clone();
    assert_has(machine.build(&none).unwrap_err(), &["empty"]);
}

#[test]
fn with_none_named_the_environment_decides() {
    let mut machine = Machine::new();
    if gpu::detect_with(None).gpus.is_empty() {
        let built = targets(&machine, None).unwrap();
        assert_eq!(built.targets, ["bmg", "spirv"]);
        assert_has(built.warnings.concat(), &["does not know ptl-h"]);
        assert_has(
            targets(&machine, Some("native")).unwrap_err(),
            &["needs an Intel GPU", "Level Zero"],
        );
    }
    machine.env.set(FORCE_GMDID, "12.60");
    assert_has(
        targets(&machine, None).unwrap_err(),
        &[FORCE_GMDID, "`12.60`"],
    );
    machine.env.set(FORCE_GMDID, "12.60.7");
    assert_eq!(targets(&machine, None).unwrap().targets, ["pvc", "spirv"]);
    assert_eq!(targets(&machine, Some("native")).unwrap().targets, ["pvc"]);
    machine.env.set("TORCH_XPU_ARCH_LIST", "xe2-hpg,bmg");
    assert_eq!(
        targets(&machine, None).unwrap().targets,
        ["xe2-hpg", "bmg", "spirv"]
    );
    assert_eq!(targets(&machine, Some("pvc")).unwrap().targets, ["pvc"]);
    for nothing in ["", " ", "None"] {
        machine.env.set("TORCH_XPU_ARCH_LIST", nothing);
        assert_eq!(targets(&machine, None).unwrap().targets, ["spirv"]);
    }
}

#[test]
fn without_ocloc_there_is_spirv_and_a_warning() {
    let machine = Machine::new();
    fs::remove_file(machine.root.join("tools/bin/ocloc")).unwrap();
    let built = targets(&machine, Some("bmg,ptl-h")).unwrap();
    assert_eq!(built.targets, ["spirv"]);
    assert_has(
        built.warnings.concat(),
        &["ocloc was not found", "bmg, ptl-h"],
    );
    assert!(
        !machine
            .take_calls("tools")
            .concat()
            .concat()
            .contains("spir64_gen")
    );
    assert_has(targets(&machine, Some("b580")).unwrap_err(), &["`bmg`"]);
}

#[test]
fn kernels_get_precise_math_the_version_and_their_text_unchanged() {
    let machine = Machine::new();
    let source = "#include <string_view>\n\
                  static_assert(TCH_XPU_COMPILER_VERSION == 20250302 && __cplusplus == 202002L);\n\
                  static_assert(std::string_view(TEXT) == \"a b; $(false) 'é'\");";
    machine.write("project/-a.cpp", source);
    let mut kernels = kernels();
    kernels
        .file("-a.cpp")
        .file("./a.cpp")
        .define("TEXT", "\"a b; $(false) 'é'\"");
    machine.build(&kernels).unwrap();
    let precise = machine.take_calls("tools").concat();
    assert!(
        precise.contains(&"-fp-model=precise".into()) && !precise.contains(&"-ffast-math".into())
    );
    machine.build(kernels.fast_math(true)).unwrap();
    let calls = machine.take_calls("tools");
    // At link time it would change the floating-point mode of every process that loads the library.
    let fast = |call: &Vec<String>| call.contains(&"-ffast-math".into());
    assert!(
        calls
            .iter()
            .all(|call| fast(call) != call.contains(&"-shared".into()))
    );
}

#[test]
fn fast_math_by_option_or_by_flag_gives_up_exact_division() {
    let machine = Machine::new();
    let steps_with = |kernels: &Kernels| {
        machine.build(kernels).unwrap();
        let calls = machine.take_calls("tools");
        ["-foffload-fp32-prec-div", "-fno-sycl-id-queries-fit-in-int"].map(|flag| {
            let has_it = |call: &&Vec<String>| call.contains(&flag.into());
            calls.iter().filter(has_it).count()
        })
    };
    // The compilation and the device link.
    assert_eq!(steps_with(&kernels()), [2, 2]);
    assert_eq!(steps_with(kernels().fast_math(true)), [0, 2]);
    assert_eq!(steps_with(kernels().flag("-fp-model=fast")), [0, 2]);
}

#[test]
fn bad_options_are_errors_and_lose_nothing() {
    let machine = Machine::new();
    assert_has(
        machine.build(kernels().grf(192)).unwrap_err(),
        &["128, 256 or auto", "192"],
    );
    assert_has(
        machine.build(kernels().file("absent.cpp")).unwrap_err(),
        &["absent.cpp"],
    );
    assert_has(
        machine.build(kernels().file(".")).unwrap_err(),
        &["not a file"],
    );
    assert_has(
        machine.build(kernels().define("", None)).unwrap_err(),
        &["macro"],
    );
    assert_has(
        machine.build(&Kernels::new("test")).unwrap_err(),
        &["no source"],
    );
    let source = machine.read("project/a.cpp");
    let onto_source = pipeline::build(
        &kernels(),
        machine.env.clone(),
        Path::new("./a.cpp"),
        Use::Anywhere,
    );
    assert_has(onto_source.unwrap_err(), &["also a source"]);
    assert_eq!(machine.read("project/a.cpp"), source);
}

#[test]
fn the_compilation_database_is_merged_and_its_commands_work() {
    let machine = Machine::new();
    machine.write(
        "project/a.cpp",
        "extern \"C\" void a() { static_assert(TILE == 8); }",
    );
    machine.write(
        "project/db.json",
        r#"[{"file": "other.c", "command": "cc other.c"}]"#,
    );
    let mut kernels = kernels();
    kernels.compile_commands("db.json");
    machine
        .build(kernels.clone().define("TILE", "4"))
        .unwrap_err();
    machine.build(kernels.define("TILE", "8")).unwrap();

    let entries: Vec<serde_json::Value> =
        serde_json::from_str(&machine.read("project/db.json")).unwrap();
    assert_eq!((entries.len(), &entries[0]["file"]), (2, &"other.c".into()));
    let words: Vec<String> = serde_json::from_value(entries[1]["arguments"].clone()).unwrap();
    let directory = entries[1]["directory"].as_str().unwrap();
    assert!(
        Command::new(&words[0])
            .args(&words[1..])
            .current_dir(directory)
            .status()
            .unwrap()
            .success()
    );

    machine.write("project/db.json", "someone's notes");
    assert_has(
        machine.build(&kernels).unwrap().warnings.concat(),
        &["left as it is"],
    );
    assert_eq!(machine.read("project/db.json"), "someone's notes");
}
