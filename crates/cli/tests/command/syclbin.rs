//! `build --syclbin`, and `inspect` of what it writes.

use std::fs;

use serde_json::json;
use tch_xpu_abi::syclbin::Syclbin;

use super::*;

const DEPENDENCIES: &str = "-fsycl-allow-device-image-dependencies";
const NO_DEPENDENCIES: &str = "-fno-sycl-allow-device-image-dependencies";

/// The command that builds `kernels/{sources}.cpp` into `output`.
fn build(sources: &[&str], state: &str, targets: &str, output: &Path) -> Command {
    let mut command = tch_xpu("build");
    command.args(
        sources
            .iter()
            .map(|name| format!("tests/kernels/{name}.cpp")),
    );
    command.args(["--syclbin", state, "--target", targets, "-o"]);
    command.arg(output);
    command
}

fn report(path: &Path) -> Value {
    exits(0, tch_xpu("inspect").arg(path).arg("--json")).json()
}

#[test]
fn the_state_alone_makes_a_file_linkable() {
    let dir = folder();
    let path = dir.path().join("a.syclbin");
    for state in ["input", "object"] {
        let run = exits(0, &mut build(&["caller"], state, "cpu", &path));
        assert!(!run.err.contains("warning"), "{}", run.err);
        let report = report(&path);
        assert_eq!(report["format"], "SYCLBIN");
        assert_eq!(report["images"][0]["targets"], json!(["spirv"]));
        let wanted = json!({
            "state": state,
            "kernels": [{"name": "call", "symbol": "__sycl_kernel_call"}],
            "exports": [{"name": "offered(int)", "symbol": "_Z7offeredi"}],
            "imports": [{"name": "needed(int)", "symbol": "_Z6neededi"}],
        });
        assert_eq!(report["syclbin"], wanted);
    }
    let rows = [
        "state    object\n",
        "kernels  call\n",
        "exports  offered(int)\n",
        "imports  needed(int)\n",
    ];
    assert_has(&exits(0, tch_xpu("inspect").arg(&path)).out, &rows);
}

#[test]
fn machine_code_exports_its_symbols_and_has_the_register_mode() {
    let Some(_) = ocloc() else { return };
    let dir = folder();
    let path = dir.path().join("a.syclbin");
    for (state, exports) in [("object", true), ("executable", false)] {
        let mut command = build(&["caller", "callee"], state, "bmg,ptl-h", &path);
        let run = exits(0, command.args(["--grf", "256"]));
        assert!(!run.err.contains("spills"), "{}", run.err);
        // ocloc records its options in the code.
        let text = String::from_utf8_lossy(&fs::read(&path).unwrap()).into_owned();
        assert_eq!(text.contains("-library-compilation"), exports);
        let file = Syclbin::parse(&fs::read(&path).unwrap()).unwrap();
        assert!(file.modules.iter().all(|module| module.ir.is_empty()));
        let report = report(&path);
        assert_eq!(report["syclbin"]["imports"], json!([]));
        assert_eq!(report["images"][0]["targets"], json!(["bmg", "ptl-h"]));
        let kernels = report["images"][0]["kernels"].as_array().unwrap();
        let figures = kernels
            .iter()
            .map(|it| json!([it["name"], it["target"], it["registers"]]));
        let wanted = json!([["call", "bmg", 256], ["call", "ptl-h", 256]]);
        assert_eq!(Value::from_iter(figures), wanted);
    }
}

#[test]
fn a_flag_against_the_state_is_an_error_or_a_warning() {
    let dir = folder();
    let path = dir.path().join("a.syclbin");
    for state in ["input", "object"] {
        let mut command = build(&["caller"], state, "spirv", &path);
        let run = exits(1, command.args(["--", NO_DEPENDENCIES]));
        assert_has(&run.err, &[state, NO_DEPENDENCIES, "`executable`"]);
    }
    let run = exits(1, build(&["caller"], "object", "cpu", &path).arg("--check"));
    assert_has(&run.err, &["SYCLBIN", "checked"]);
    let run = exits(2, &mut build(&["caller"], "linked", "cpu", &path));
    assert_has(&run.err, &["input, object or executable"]);
    assert!(!path.exists());

    let mut command = build(&["caller", "callee"], "executable", "spirv", &path);
    let run = exits(0, command.args(["--", DEPENDENCIES]));
    assert_has(&run.err, &["warning: ", DEPENDENCIES, "no effect"]);
    assert_eq!(report(&path)["syclbin"]["exports"], json!([]));
}

#[test]
fn a_truncated_file_is_an_error() {
    let dir = folder();
    let path = dir.path().join("a.syclbin");
    exits(0, &mut build(&["caller"], "object", "cpu", &path));
    fs::write(&path, &fs::read(&path).unwrap()[..200]).unwrap();
    let run = exits(1, tch_xpu("inspect").arg(&path));
    assert_has(&run.err, &["truncated or damaged", "found 200"]);
}
