//! Build scripts on a machine with no compiler: for documentation, and with a library built before.

use tch_xpu_abi::signature::Signature;

use super::cargo::script;
use super::*;

const DESCRIBED: &str = r#"#include <tch_xpu/kernel.hpp>
// TCH_XPU_KERNEL(old, "(queue)", sycl::queue&)
/* TCH_XPU_KERNEL(older, "(queue)", sycl::queue&) */
constexpr int most = 1'000; constexpr char quote = '"', glob[] = "/*";
TCH_XPU_KERNEL(copy, // two literals
               "(x: In<f32, [n]>, y: Ou"
               "t<f32, [n]>, \
n: i64, queue)", const float* x, float* y, int64_t n, sycl::queue& queue) {}
TCH_XPU_TEMPLATE(fill, R"sig(<T: f16 | f32>(y: Out<T, [n]>,
                                            n: i32, queue))sig")
"#;

fn value<'a>(lines: &'a [String], variable: &str) -> &'a str {
    let head = format!("rustc-env={variable}=");
    let found = lines.iter().find_map(|line| line.strip_prefix(&head));
    found.unwrap_or_else(|| panic!("{variable} is not in {lines:#?}"))
}

#[test]
fn documentation_gets_an_empty_library_and_the_signatures_of_the_sources() {
    let mut machine = Machine::bare(Host::Linux);
    machine.env.set("DOCS_RS", "1");
    let wanted = [
        "copy(x: In<f32, [n]>, y: Out<f32, [n]>, n: i64, queue)",
        "fill<T: f16 | f32>(y: Out<T, [n]>, n: i32, queue)",
    ];
    let parse = |text: &str| text.parse::<Signature>().unwrap();
    let as_on_windows = format!("\u{feff}{}", DESCRIBED.replace('\n', "\r\n"));
    for source in [DESCRIBED, &as_on_windows] {
        machine.write("project/a.cpp", source);
        let (_, lines) = script(&mut machine, &mut kernels()).unwrap();
        let library = value(&lines, "TCH_XPU_LIBRARY_TEST");
        assert_eq!(fs::read(library).unwrap(), b"");
        let found = value(&lines, "TCH_XPU_SIGNATURES_TEST").split(';');
        assert_eq!(Vec::from_iter(found.map(parse)), wanted.map(parse));
        assert!(lines.contains(&"rerun-if-env-changed=DOCS_RS".to_owned()));
    }
    assert!(!machine.root.join("cache").exists());
    crate::cargo::run_path_in(&machine.env).unwrap();
}

#[test]
fn the_systems_preprocessor_expands_the_macros_of_a_signature() {
    let mut machine = Machine::bare(Host::Linux);
    machine.env.set("DOCS_RS", "1");
    machine.env.set("PATH", "/usr/bin:/bin");
    let header = "#include <sycl/sycl.hpp>\n#if !__SYCL_COMPILER_VERSION\n#error old\n#endif\n\
                  #define ZERO(name, x) TCH_XPU_KERNEL(name, \"(\" #x \": Out<\" TYPE \", [4]>, queue)\", 0)";
    machine.write("project/include/zero.h", header);
    let source = "\u{feff}#include <vector>\r\n#include <zero.h>\r\nZERO(clear, y) {}\r\n\
                  #if 0\r\nZERO(never, y) {}\r\n#endif\r\n";
    machine.write("project/a.cpp", source);
    let mut kernels = kernels();
    kernels.include("include").define("TYPE", "\"f16\"");
    let (built, lines) = script(&mut machine, &mut kernels).unwrap();
    assert_eq!(
        value(&lines, "TCH_XPU_SIGNATURES_TEST").parse::<Signature>(),
        "clear(y: Out<f16, [4]>, queue)".parse()
    );
    assert!(built.inputs.iter().any(|it| it.ends_with("zero.h")));
}

/// A machine with no tools, and `project/made.so` from another.
fn with_prebuilt() -> (Machine, Vec<u8>) {
    let mut author = Machine::new();
    author.install_runtime_with("tools", 8, "2025.3.2", "namespace sycl { void f() {} }");
    author.env.set("FAKE_LINKS_SYCL", "1");
    let source = "namespace sycl { void f(); } extern \"C\" void a() { sycl::f(); }";
    author.write("project/a.cpp", source);
    let library = fs::read(author.build(&kernels()).unwrap().path).unwrap();
    let user = Machine::bare(Host::Linux);
    fs::write(user.place("project/made.so"), &library).unwrap();
    (user, library)
}

#[test]
fn a_library_built_before_is_embedded_as_it_is() {
    let (mut machine, library) = with_prebuilt();
    machine.env.set("DEP_TCH_XPU_RPATH", "/a/long/path/to/lib");
    machine.env.set("TCH_XPU_TARGETS", "pvc");
    let (built, lines) = script(&mut machine, kernels().prebuilt("made.so")).unwrap();
    let embedded = fs::read(value(&lines, "TCH_XPU_LIBRARY_TEST")).unwrap();
    assert!(embedded == library);
    assert_eq!(built.targets, ["spirv"]);
    assert_has(
        lines.join("\n"),
        &[
            "project/made.so\n",
            "-rpath,/a/long/path/to/lib",
            "warning=TCH_XPU_TARGETS does not apply",
        ],
    );
}

#[test]
fn one_that_could_not_be_loaded_is_refused() {
    let (mut machine, library) = with_prebuilt();
    let refusal = |machine: &mut Machine, file| {
        let result = script(machine, kernels().prebuilt(file));
        result.unwrap_err().to_string()
    };
    assert_has(refusal(&mut machine, "absent.so"), &["absent.so"]);
    assert_has(refusal(&mut machine, "a.cpp"), &["a.cpp cannot be"]);
    fs::write(machine.place("project/cut.so"), &library[..2000]).unwrap();
    assert_has(refusal(&mut machine, "cut.so"), &["cut.so cannot be"]);
    let as_syclbin = script(
        &mut machine,
        kernels().prebuilt("made.so").syclbin(crate::State::Object),
    );
    assert_has(as_syclbin.unwrap_err(), &["made.so cannot be", "SYCLBIN"]);

    machine.install_runtime("venv", 9, "2026.0.0");
    machine.set("VIRTUAL_ENV", "venv");
    let parts = ["made.so", "libsycl 8", "libsycl 9"];
    assert_has(refusal(&mut machine, "made.so"), &parts);
    machine.env.host = Host::Windows;
    let parts = ["wanted a library for Windows, found one for Linux"];
    assert_has(refusal(&mut machine, "made.so"), &parts);
    let elsewhere = kernels().prebuilt("made.so").build_to("unused.so");
    assert_has(elsewhere.unwrap_err(), &["is for `compile`"]);
}
