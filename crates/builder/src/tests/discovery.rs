//! Where tools are found, and which do not go together.

use super::*;
use crate::toolchain::{Compiler, Libtorch, Ocloc, SyclRuntime};

fn compiler(machine: &Machine) -> Result<Compiler> {
    Compiler::find_in(&machine.env, None)
}

#[test]
fn each_place_wins_over_the_next() {
    let mut machine = Machine::bare(Host::Linux);
    assert_has(
        compiler(&machine).unwrap_err(),
        &["icpx is not on PATH", "fix: install"],
    );
    for (root, variable, value) in [
        ("home/intel/oneapi/compiler/latest", "HOME", "home"),
        ("opt/intel/oneapi/compiler/2025.3", "HOME", "home"),
        ("conda", "CONDA_PREFIX", "conda"),
        ("oneapi/compiler/2025.9", "ONEAPI_ROOT", "oneapi"),
        ("oneapi/compiler/2025.10", "ONEAPI_ROOT", "oneapi"),
        ("oneapi/compiler/latest", "ONEAPI_ROOT", "oneapi"),
        ("tools", "PATH", "tools/bin"),
        ("chosen", "TCH_XPU_ICPX", "chosen/bin/icpx"),
    ] {
        let installed = machine.install_compiler(root);
        machine.set(variable, value);
        assert_eq!(compiler(&machine).unwrap().path, installed);
    }
    machine.set("TCH_XPU_ICPX", "absent");
    assert_has(compiler(&machine).unwrap_err(), &["TCH_XPU_ICPX", "absent"]);
    machine.env.set("TCH_XPU_ICPX", "/bin/true");
    assert_has(
        compiler(&machine).unwrap_err(),
        &["/bin/true is not Intel's"],
    );
}

#[test]
fn ocloc_is_found_beside_the_compiler_or_under_any_name() {
    let mut machine = Machine::bare(Host::Linux);
    machine.install_compiler("oneapi/compiler/latest");
    machine.set("PATH", "oneapi/compiler/latest/bin");
    let find =
        |machine: &Machine| Ocloc::find_in(&machine.env, None, compiler(machine).ok().as_ref());
    assert!(find(&machine).unwrap().is_none());
    let beside = machine.install("ocloc", "oneapi/ocloc/latest/bin/ocloc");
    assert_eq!(find(&machine).unwrap().unwrap().path, beside);

    // icpx looks for it on PATH, as `ocloc`.
    let renamed = machine.install("ocloc", "other/ocloc-24");
    machine.set("TCH_XPU_OCLOC", "other/ocloc-24");
    machine.build(kernels().targets(["bmg"])).unwrap();
    let seen = machine.read("oneapi/compiler/latest/environment");
    let first = seen
        .strip_prefix("PATH=")
        .unwrap()
        .split(':')
        .next()
        .unwrap();
    assert_eq!(
        fs::read_link(Path::new(first).join("ocloc")).unwrap(),
        renamed
    );

    machine.env.set("TCH_XPU_OCLOC", "/bin/false");
    assert_has(find(&machine).unwrap_err(), &["/bin/false does not run"]);
}

#[test]
fn headers_of_another_release_are_refused() {
    let mut machine = Machine::new();
    machine.install_headers("older", 20241205);
    machine.set("CPATH", "older/include");
    assert_has(
        machine.build(&kernels()).unwrap_err(),
        &["20260112", "20241205", "older/include", "CPATH"],
    );
    machine.env.remove("CPATH");
    machine.install_headers("tools", 20260331);
    assert_has(
        machine.build(&kernels()).unwrap_err(),
        &["20260331", "reinstall"],
    );
}

#[test]
fn the_runtime_is_pytorchs_before_the_compilers() {
    let mut machine = Machine::bare(Host::Linux);
    let find = |machine: &Machine| {
        let (libtorch, compiler) = (Libtorch::find_in(&machine.env).ok(), compiler(machine).ok());
        SyclRuntime::find_in(&machine.env, libtorch.as_ref(), compiler.as_ref())
    };
    assert_has(find(&machine).unwrap_err(), &["intel-sycl-rt"]);
    machine.install_runtime("pip", 8, "2025.3.1");
    machine.set("VIRTUAL_ENV", "pip");
    let alone = find(&machine).unwrap();
    assert_eq!(alone.lib_dir, machine.root.join("pip/lib"));
    assert_eq!(alone.include_dirs, [machine.root.join("pip/include")]);

    machine.install_compiler("tools");
    machine.install_runtime("tools", 8, "2025.3.2");
    machine.set("PATH", "tools/bin");
    assert_eq!(
        find(&machine).unwrap().lib_dir,
        machine.root.join("tools/lib")
    );

    machine.install_libtorch("pip/lib/python3.12/site-packages/torch", true);
    machine.set("LIBTORCH", "pip/lib/python3.12/site-packages/torch");
    assert_eq!(
        find(&machine).unwrap().file.version.to_string(),
        "libsycl 8 (oneAPI 2025.3.1)"
    );
    assert_eq!(machine.build(&kernels()).unwrap().warnings, [""; 0]);

    machine.write(
        "pip/lib/python3.12/site-packages/torch/version.py",
        "__version__ = '2.13.0+xpu'",
    );
    assert_eq!(
        Libtorch::find_in(&machine.env).unwrap().tch_version(),
        Some("0.26")
    );
}

/// The folder in which ./x keeps what `recipe` describes.
fn installed(stem: &str, recipe: &str) -> String {
    let mut sum = Command::new("sha256sum");
    let sum = sum.current_dir(env!("CARGO_MANIFEST_DIR")).arg(recipe);
    let digest = String::from_utf8(sum.output().unwrap().stdout).unwrap();
    format!("cache/{stem}-{}", &digest[..12])
}

#[test]
fn the_installed_toolchain_serves_once_it_is_complete_and_yields_to_the_users() {
    let mut machine = Machine::bare(Host::Linux);
    let own = installed("env", "../../environment.yml");
    let icpx = machine.install_compiler(&own);
    machine.install_runtime(&own, 8, "2025.3.2");
    machine.install_libtorch(&own, true);
    assert!(compiler(&machine).is_err() && Libtorch::find_in(&machine.env).is_err());

    machine.write(&format!("{own}/.complete"), "");
    let runtime = |machine: &Machine| SyclRuntime::find_for(&machine.env).unwrap().lib_dir;
    let lib = machine.root.join(&own).join("lib");
    assert_eq!(compiler(&machine).unwrap().path, icpx);
    assert_eq!(Libtorch::find_in(&machine.env).unwrap().lib_dir, lib);
    assert_eq!(runtime(&machine), lib);

    let oneapi = "opt/intel/oneapi/compiler/latest";
    let users = machine.install_compiler(oneapi);
    machine.install_runtime(oneapi, 8, "2025.3.0");
    assert_eq!(compiler(&machine).unwrap().path, users);
    assert_eq!(runtime(&machine), machine.root.join(oneapi).join("lib"));
    // As a new crate's .cargo/config.toml has it.
    machine.set("LIBTORCH", &own);
    assert_eq!(compiler(&machine).unwrap().path, icpx);
    assert_eq!(runtime(&machine), lib);
}

#[test]
fn the_installed_ocloc_takes_the_place_of_an_old_one_only() {
    let mut machine = Machine::new();
    let own = installed("ocloc", "../../scripts/unpack-ocloc.sh");
    let ocloc = machine.install("ocloc", &format!("{own}/bin/ocloc"));
    machine.write(&format!("{own}/.complete"), "");
    let find = |machine: &Machine| Ocloc::find_in(&machine.env, None, None).unwrap().unwrap();
    assert_eq!(find(&machine).path, ocloc);
    let current = machine.install("ocloc", "current/ocloc");
    machine.set("PATH", "current");
    assert_eq!(find(&machine).path, current);
}
