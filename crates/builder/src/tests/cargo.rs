//! What a build script tells cargo.

use super::*;

const OUT_DIR: &str = "project/target/debug/build/user-1/out";

pub(super) fn script(machine: &mut Machine, kernels: &mut Kernels) -> Result<(Built, Vec<String>)> {
    machine.set("OUT_DIR", OUT_DIR);
    crate::cargo::build(kernels.cpu(false), machine.env.clone())
}

#[test]
fn it_names_the_library_its_inputs_and_the_run_path() {
    let mut machine = Machine::new();
    machine.write(
        "project/a.cpp",
        "#include \"a.h\"\n#include \"made.h\"\n#warning look here\nextern \"C\" void a() {}",
    );
    machine.write(
        "project/a.h",
        "#if !__has_include(<tch_xpu/kernel.hpp>)\n#error\n#endif",
    );
    machine.write(&format!("{OUT_DIR}/made.h"), "");
    machine.env.set("DEP_TCH_XPU_RPATH", "/torch/lib:/a,b");
    let mut kernels = Kernels::new("my-norms");
    kernels
        .file("a.cpp")
        .targets(["bmg"])
        .include(machine.root.join(OUT_DIR));
    let (_, lines) = script(&mut machine, &mut kernels).unwrap();

    let root = machine.root.display();
    for line in [
        format!("rustc-env=TCH_XPU_LIBRARY_MY_NORMS={root}/{OUT_DIR}/libmy-norms.so"),
        format!("rerun-if-changed={root}/project/a.cpp"),
        format!("rerun-if-changed={root}/project/a.h"),
        format!("rerun-if-changed={root}/tools/bin/icpx"),
        "rerun-if-env-changed=TORCH_XPU_ARCH_LIST".into(),
        "rerun-if-env-changed=PATH".into(),
        "rustc-link-arg=-Wl,-rpath,/torch/lib".into(),
        "rustc-link-arg=-rpath=/a,b".into(),
    ] {
        assert!(lines.contains(&line), "{line} is not in {lines:#?}");
    }
    assert!(
        lines
            .iter()
            .any(|line| line.starts_with("warning=") && line.contains("look here"))
    );
    assert!(!lines.iter().any(|line| line.contains("made.h")));
    assert_has(
        machine.read("project/target/compile_commands.json"),
        &["a.cpp", "-fsycl"],
    );
}

#[test]
fn the_environment_can_replace_its_targets() {
    let mut machine = Machine::new();
    machine.env.set("TCH_XPU_TARGETS", "PVC");
    assert_eq!(
        script(&mut machine, &mut kernels()).unwrap().0.targets,
        ["pvc"]
    );
    assert_eq!(machine.build(&kernels()).unwrap().targets, ["spirv"]);
}

#[test]
fn a_libtorch_with_the_old_abi_stops_it() {
    let mut machine = Machine::new();
    machine.install_libtorch("torch", false);
    machine.set("LIBTORCH", "torch");
    assert_has(
        script(&mut machine, &mut kernels()).unwrap_err(),
        &["libc10.so", "C++11 ABI"],
    );
}

#[test]
fn misuse_is_explained() {
    let mut machine = Machine::new();
    assert_has(
        crate::cargo::build(&kernels(), machine.env.clone()).unwrap_err(),
        &["build_to"],
    );
    assert_has(
        script(&mut machine, &mut Kernels::new("../up")).unwrap_err(),
        &["`../up`"],
    );
}

/// Cargo itself is the judge, with a script that repeats what ours printed.
#[test]
fn cargo_reruns_it_when_a_header_or_a_compiler_appears_and_only_then() {
    let mut machine = Machine::new();
    machine.write(
        "project/a.cpp",
        "#include \"name.h\"\nextern \"C\" void a() {}",
    );
    machine.write("project/second/name.h", "");
    machine.write("project/first/other.h", "");
    let path = ["early/bin", "tools/bin"].map(|dir| machine.root.join(dir));
    machine.env.set("PATH", std::env::join_paths(path).unwrap());
    let mut kernels = kernels();
    kernels.include("first").include("second");
    let manifest = "[package]\nname = \"user\"\nedition = \"2024\"\n[workspace]";
    machine.write("project/Cargo.toml", manifest);
    machine.write("project/src/lib.rs", "");
    let repeat = r#"fn main() { print!("{}", std::fs::read_to_string("../lines").unwrap()) }"#;
    machine.write("project/build.rs", repeat);

    let project = machine.root.join("project");
    let reruns = || {
        let mut cargo = Command::new(std::env::var_os("TCH_XPU_CARGO").unwrap_or("cargo".into()));
        cargo.args(["check", "--offline", "--verbose", "--target-dir=target"]);
        let output = cargo.current_dir(&project).output().unwrap();
        let log = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{log}");
        log.contains("build-script-build`")
    };
    // Cargo's first run makes its own files.
    machine.write("lines", "cargo:rerun-if-changed=../lines");
    assert!(reruns());
    for new in ["project/first/name.h", "project/name.h", "early/bin/icpx"] {
        let (_, lines) = script(&mut machine, &mut kernels).unwrap();
        let lines = lines
            .iter()
            .filter(|line| line.starts_with("rerun-if-changed"));
        let text: String = lines.map(|line| format!("cargo:{line}\n")).collect();
        machine.write("lines", &text);
        machine.write("project/build.rs", repeat);
        assert!(reruns());
        machine.write("project/notes.txt", new);
        assert!(!reruns(), "before {new}");
        machine.write(new, "");
        assert!(reruns(), "after {new}");
    }
}

#[test]
fn a_crate_with_no_kernels_gets_a_run_path_with_room_for_that_of_dist() {
    let mut machine = Machine::bare(Host::Linux);
    let folders = |machine: &Machine| {
        let lines = crate::cargo::run_path_in(&machine.env)?;
        let folder = |line: &String| Some(line.split_once("-rpath,")?.1.to_owned());
        Result::<_>::Ok(Vec::from_iter(lines.iter().filter_map(folder)))
    };
    assert_has(folders(&machine).unwrap_err(), &["no SYCL runtime"]);
    machine.install_libtorch("venv/lib/python3.12/site-packages/torch", true);
    machine.install_runtime("venv", 8, "2025.3.2");
    machine.set("LIBTORCH", "venv/lib/python3.12/site-packages/torch");
    let wanted = ["venv/lib", "venv/lib/python3.12/site-packages/torch/lib"];
    let wanted = wanted.map(|dir| machine.root.join(dir).display().to_string());
    assert_eq!(folders(&machine).unwrap(), wanted);
    machine.env.set("DEP_TCH_XPU_RPATH", "/t/lib");
    assert_eq!(folders(&machine).unwrap(), ["/t/lib", "$ORIGIN/../lib"]);
}

#[test]
fn a_workspace_member_has_its_database_where_its_clangd_looks() {
    let mut machine = Machine::new();
    let clangd = "\u{feff}CompileFlags:\r\n  CompilationDatabase: target\r\n";
    machine.write("project/.clangd", clangd);
    machine.set("OUT_DIR", "target/debug/build/user-1/out");
    let build = || crate::cargo::build(kernels().cpu(false), machine.env.clone()).unwrap();
    build();
    let own = "project/target/compile_commands.json";
    assert_has(machine.read(own), &["a.cpp"]);

    // Cargo leaves this in what it has fetched.
    machine.write("project/.cargo-ok", "");
    fs::remove_dir_all(machine.root.join("project/target")).unwrap();
    build();
    assert!(!machine.root.join("project/target").exists());
    assert_has(machine.read("target/compile_commands.json"), &["a.cpp"]);
}
