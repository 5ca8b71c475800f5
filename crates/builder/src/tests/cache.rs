//! The cache hits when it may, and never when it may not. A header names the function that the
//! library exports, so a stale result shows.

use super::*;
use crate::files;

const NAMED_BY_HEADER: &str = "#include \"name.h\"\nextern \"C\" int NAME() { return 1; }";

fn machine() -> Machine {
    let machine = Machine::new();
    machine.write("project/a.cpp", NAMED_BY_HEADER);
    machine.write("project/name.h", "#define NAME first");
    machine
}

fn compiled(built: &Built) -> Vec<&str> {
    built
        .steps_run
        .iter()
        .filter_map(|step| step.strip_prefix("compiling "))
        .collect()
}

#[test]
fn nothing_changed_runs_no_compiler() {
    let machine = machine();
    machine.build(&kernels()).unwrap();
    assert!(!machine.take_calls("tools").is_empty());
    machine.write("project/name.h", "#define NAME first");
    machine.write("project/unrelated.h", "");
    fs::remove_file(machine.root.join("project/out.so")).unwrap();
    assert_eq!(exports(&machine.build(&kernels()).unwrap()), ["first"]);
    assert_eq!(machine.take_calls("tools"), [[""; 0]; 0]);
}

#[test]
fn a_header_rebuilds_only_what_includes_it() {
    let machine = machine();
    machine.write("project/b.cpp", "extern \"C\" int b() { return 2; }");
    let mut kernels = kernels();
    assert_eq!(
        compiled(&machine.build(kernels.file("b.cpp")).unwrap()).len(),
        2
    );
    // The size and the time stay the same.
    let header = machine.root.join("project/name.h");
    let time = header.metadata().unwrap().modified().unwrap();
    machine.write("project/name.h", "#define NAME other");
    fs::File::open(header).unwrap().set_modified(time).unwrap();

    let built = machine.build(&kernels).unwrap();
    assert_eq!(compiled(&built), ["a.cpp (gpu)"]);
    assert_eq!(exports(&built), ["b", "other"]);
    machine.write("project/name.h", "#define NAME first");
    assert_eq!(machine.build(&kernels).unwrap().steps_run, [""; 0]);
}

#[test]
fn another_checkout_hits_unless_it_differs() {
    let mut machine = machine();
    for (folder, name) in [("one", "first"), ("two", "first"), ("three", "third")] {
        machine.write(&format!("{folder}/a.cpp"), NAMED_BY_HEADER);
        machine.write(&format!("{folder}/name.h"), &format!("#define NAME {name}"));
    }
    let by_full_path = |folder: &str| {
        let source = machine.root.join(folder).join("a.cpp");
        machine
            .build(Kernels::new("test").file(source).targets(["spirv"]))
            .unwrap()
    };
    by_full_path("one");
    let second = by_full_path("two");
    assert_eq!(second.steps_run, [""; 0]);
    assert!(second.inputs.contains(&machine.root.join("two/name.h")));
    assert_eq!(exports(&by_full_path("three")), ["third"]);

    machine.build(&kernels()).unwrap();
    machine.env.cwd = machine.root.join("two");
    assert_eq!(machine.build(&kernels()).unwrap().steps_run, [""; 0]);
    machine.env.cwd = machine.root.join("three");
    assert_eq!(exports(&machine.build(&kernels()).unwrap()), ["third"]);
}

#[test]
fn a_new_header_that_would_be_found_first_is_noticed() {
    let machine = Machine::new();
    let optional = "#if __has_include(\"optional.h\")\nextern \"C\" void optional() {}\n#endif\n";
    machine.write("project/a.cpp", &format!("{optional}{NAMED_BY_HEADER}"));
    let mut kernels = kernels();
    kernels.include("early").flag("-Ilate");
    for (path, name) in [
        ("late/name.h", "late"),
        ("early/name.h", "early"),
        ("name.h", "beside"),
    ] {
        machine.write(&format!("project/{path}"), &format!("#define NAME {name}"));
        assert_eq!(exports(&machine.build(&kernels).unwrap()), [name]);
    }
    machine.write("project/late/optional.h", "");
    assert_eq!(
        exports(&machine.build(&kernels).unwrap()),
        ["beside", "optional"]
    );
}

#[test]
fn a_header_saved_during_the_compilation_is_not_trusted() {
    let mut machine = machine();
    machine.write("hook", "echo '#define NAME edited' >name.h");
    machine.set("FAKE_HOOK", "hook");
    assert_eq!(exports(&machine.build(&kernels()).unwrap()), ["first"]);
    machine.env.remove("FAKE_HOOK");
    assert_eq!(exports(&machine.build(&kernels()).unwrap()), ["edited"]);
}

#[test]
fn options_and_the_compiler_are_in_the_key() {
    let mut machine = Machine::new();
    machine.write("project/a.cpp", "extern \"C\" int NAME() { return 1; }");
    for name in ["one", "two"] {
        assert_eq!(
            exports(&machine.build(kernels().define("NAME", name)).unwrap()),
            [name]
        );
        machine.write("project/options", &format!("-DNAME=from_{name}"));
        assert_eq!(
            exports(&machine.build(kernels().flag("@options")).unwrap()),
            [format!("from_{name}")]
        );
    }
    machine.build(&kernels()).unwrap();
    machine.write(
        "tools/bin/compiler/clang",
        "an update behind the same driver",
    );
    assert_eq!(compiled(&machine.build(&kernels()).unwrap()).len(), 1);
    machine.set("CPATH", "elsewhere");
    assert_eq!(compiled(&machine.build(&kernels()).unwrap()).len(), 1);
}

#[test]
fn other_gpus_repeat_only_the_device_code() {
    let machine = machine();
    machine.build(kernels().targets(["bmg"])).unwrap();
    let built = machine.build(kernels().targets(["pvc"]).grf(256)).unwrap();
    assert_eq!(
        built.steps_run,
        ["generating device code (gpu)", "linking the gpu image"]
    );
}

#[test]
fn a_damaged_cache_is_rebuilt() {
    fn damage(dir: &Path, only: Option<&str>) {
        for path in files::list(dir) {
            if path.is_dir() {
                damage(&path, only);
            } else if only.is_none_or(|suffix| files::name(&path).ends_with(suffix)) {
                let bytes = fs::read(&path).unwrap();
                fs::write(&path, &bytes[..bytes.len() / 2]).unwrap();
            }
        }
    }
    let machine = machine();
    machine.build(&kernels()).unwrap();
    for only in [Some(".o"), Some(".so"), None] {
        damage(&machine.root.join("cache"), only);
        let built = machine.build(&kernels()).unwrap();
        assert!(!built.steps_run.is_empty());
        assert_eq!(exports(&built), ["first"]);
    }
}

#[test]
fn concurrent_builds_compile_once() {
    let machine = machine();
    let builds = crate::jobs::parallel(&[(); 6], |()| machine.build(&kernels())).unwrap();
    assert_eq!(builds.iter().flat_map(compiled).count(), 1);
    assert_eq!(exports(&builds[0]), ["first"]);
}

#[test]
fn sources_compile_at_the_same_time() {
    let mut machine = machine();
    machine.write("project/b.cpp", "");
    // Each compilation ends only once it has seen the other.
    let meet = "touch seen.$$; for _ in {1..3000}; do set -- seen.*; (($# > 1)) && exit; sleep 0.02; done; exit 1";
    machine.write("hook", meet);
    machine.set("FAKE_HOOK", "hook");
    assert_eq!(
        compiled(&machine.build(kernels().file("b.cpp").jobs(2)).unwrap()).len(),
        2
    );
    let seen = files::list(&machine.env.cwd)
        .into_iter()
        .filter(|file| files::name(file).starts_with("seen."));
    assert_eq!(seen.count(), 2);
}

#[test]
fn diagnostics_arrive_whole_and_a_failure_keeps_the_old_library() {
    let machine = Machine::new();
    machine.write(
        "project/a.cpp",
        "#warning look here\nextern \"C\" void old() {}",
    );
    let built = machine.build(&kernels()).unwrap();
    assert_has(built.warnings.concat(), &["a.cpp:1", "look here"]);
    assert_eq!(machine.build(&kernels()).unwrap().warnings, built.warnings);

    let errors: String = (0..2000)
        .map(|index| format!("#error number {index}.\n"))
        .collect();
    machine.write("project/a.cpp", &errors);
    let error = machine.build(&kernels()).unwrap_err();
    assert_has(
        error,
        &["number 0.", "a.cpp:2000", "compiling a.cpp (gpu) failed"],
    );
    machine.write("project/a.cpp", "void absent(); void f() { absent(); }");
    assert_has(
        machine.build(&kernels()).unwrap_err(),
        &["undefined", "absent"],
    );
    assert_eq!(exports(&built), ["old"]);
}

#[test]
fn a_response_file_counts_however_deep() {
    let machine = Machine::new();
    machine.write("project/a.cpp", NAMED_BY_HEADER);
    machine.write("project/outer", "@inner\r\n");
    machine.write("project/inner", "-Ifirst '-Ithe second'");
    machine.write("project/the second/name.h", "#define NAME second");
    machine.write("project/third/name.h", "#define NAME third");
    let built = || exports(&machine.build(kernels().flag("@outer")).unwrap());
    assert_eq!(built(), ["second"]);
    machine.write("project/first/name.h", "#define NAME first");
    assert_eq!(built(), ["first"]);
    machine.write("project/inner", "-Ithird");
    assert_eq!(built(), ["third"]);
}

#[test]
fn a_new_header_on_the_path_of_a_variable_counts() {
    for variable in ["CPATH", "CPLUS_INCLUDE_PATH"] {
        let mut machine = Machine::new();
        machine.write("project/a.cpp", NAMED_BY_HEADER);
        let dirs = ["first", "second"].map(|dir| machine.root.join(dir));
        machine
            .env
            .set(variable, std::env::join_paths(dirs).unwrap());
        for name in ["second", "first"] {
            machine.write(&format!("{name}/name.h"), &format!("#define NAME {name}"));
            assert_eq!(exports(&machine.build(&kernels()).unwrap()), [name]);
        }
    }
}
