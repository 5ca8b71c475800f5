//! Windows' conventions, on Linux. The stand-in has the real icpx take our arguments for the MSVC
//! target, without SYCL, so the result is a real DLL. It is read here, and never run.

use tch_xpu_abi::library::{Container, ImageKind};

use super::*;
use crate::pipeline::link::{Nested, link};
use crate::pipeline::{Build, Objects};
use crate::toolchain::{Compiler, SyclRuntime};

const COMPILER: &str = "Program Files (x86)/Intel/oneAPI/compiler/latest";
const STUDIO: &str = "Program Files (x86)/Microsoft Visual Studio";
const TOOLS: &str = "2022/BuildTools/VC/Tools/MSVC/14.44.35207";

fn machine() -> Machine {
    let mut machine = Machine::bare(Host::Windows);
    machine.set("ProgramFiles(x86)", "Program Files (x86)");
    machine.install_compiler(COMPILER);
    machine.install(
        "ocloc",
        "Program Files (x86)/Intel/oneAPI/ocloc/latest/bin/ocloc.exe",
    );
    machine.install("vswhere", &format!("{STUDIO}/Installer/vswhere.exe"));
    let default = "2022/BuildTools/VC/Auxiliary/Build/Microsoft.VCToolsVersion.default.txt";
    machine.write(&format!("{STUDIO}/{default}"), "14.44.35207\r\n");
    machine.env.set("FAKE_ICPX", Compiler::find().unwrap().path);
    machine
}

#[test]
fn a_dll_is_built_from_the_default_install_with_no_batch_file() {
    let mut machine = machine();
    machine.set("Include", "conda/Library/include");
    let source = "extern \"C\" inline int hidden() { return 1; } int helper() { return hidden(); }\n\
                  extern \"C\" int plain() { return helper(); }\n\
                  extern \"C\" __declspec(dllexport) int marked() { return 2; }";
    machine.write("project/a.cpp", source);
    let built = machine
        .build(kernels().targets(["bmg"]).grf(256).flag("-O0"))
        .unwrap();
    assert_eq!(built.warnings, [""; 0]);
    assert_eq!(exports(&built), ["marked", "plain"]);

    let root = machine.root.display();
    let calls = machine.take_calls(COMPILER).concat().join("|");
    assert_has(
        &calls,
        &[
            "|-fms-runtime-lib=dll|",
            &format!("|-isystem|{root}/{COMPILER}/include|"),
            "|-device bmg -options \"-doubleGRF",
            &format!("|-L{root}/{COMPILER}/lib|"),
            "|-nostartfiles|",
            "|-lsycl|",
        ],
    );
    assert!(!calls.contains("-fPIC") && !calls.contains("Bsymbolic"));
    assert_has(
        machine.read(&format!("{COMPILER}/environment")),
        &[
            "oneAPI/ocloc/latest/bin",
            &format!("{TOOLS}/bin/Hostx64/x64"),
            &format!("TOOLS={root}/{STUDIO}/{TOOLS}\n"),
            // conda's folder, with its ur_api.h, is gone.
            "INCLUDE=\n",
        ],
    );
}

#[test]
fn images_nest_in_a_dll() {
    let (machine, kernels) = (machine(), kernels());
    let compiler = Compiler::find_in(&machine.env, None).unwrap();
    let cache = crate::cache::Cache::open(&machine.env).unwrap();
    let build = Build::new(&kernels, machine.env.clone(), cache, compiler).unwrap();
    let step = build.compile(&build.sources[0], ImageKind::Cpu).unwrap();
    let object = build.run(step.arg("-c").output("-o", "a.o")).unwrap();
    let objects = Objects {
        kernels: Vec::new(),
        prototypes: Vec::new(),
        files: vec![object],
        link_flags: Vec::new(),
    };
    let inner = [ImageKind::Cpu, ImageKind::Checked];
    let nested = inner.map(|kind| {
        (
            kind,
            link(&build, kind, &objects, &Nested::default()).unwrap(),
        )
    });
    let (images, builds) = (&nested, &[]);
    let bytes = link(&build, ImageKind::Gpu, &objects, &Nested { images, builds }).unwrap();

    let library = LibraryFile::parse(&bytes).unwrap();
    assert_eq!(library.images.len(), 3);
    for (image, (kind, file)) in library.images[1..].iter().zip(nested) {
        assert_eq!((image.kind, image.container), (kind, Container::Pe));
        assert_eq!(image.bytes, file);
    }
    for length in 0..bytes.len() {
        assert!(
            LibraryFile::parse(&bytes[..length]).is_err(),
            "cut to {length} bytes"
        );
    }
    for at in 0..bytes.len() {
        let mut damaged = bytes.clone();
        damaged[at] = 0xff;
        if let Ok(library) = LibraryFile::parse(&damaged) {
            assert!(
                library
                    .images
                    .iter()
                    .all(|image| image.bytes.len() <= bytes.len())
            );
        }
    }
}

#[test]
fn icx_and_a_developer_prompt_are_taken_as_they_are() {
    let mut machine = machine();
    let bin = machine.root.join(COMPILER).join("bin");
    fs::rename(bin.join("icpx.exe"), bin.join("icx.exe")).unwrap();
    fs::remove_dir_all(machine.root.join(STUDIO)).unwrap();
    assert_has(
        machine.build(&kernels()).unwrap_err(),
        &["vswhere", "Build Tools"],
    );

    machine.set("VCToolsInstallDir", "prompt/tools");
    machine.set("INCLUDE", "prompt/include");
    assert_eq!(exports(&machine.build(&kernels()).unwrap()), ["a"]);
    assert_eq!(
        machine.take_calls(COMPILER).pop().unwrap()[0],
        "--driver-mode=g++"
    );
    assert_has(
        machine.read(&format!("{COMPILER}/environment")),
        &["prompt/tools", "prompt/include"],
    );
}

#[test]
fn the_runtime_of_a_wheel_is_under_library() {
    let mut machine = Machine::bare(Host::Windows);
    for file in [
        "Lib/site-packages/torch/lib/torch_cpu.dll",
        "Library/bin/sycl8.dll",
        "Library/bin/sycl8d.dll",
    ] {
        machine.write(&format!("venv/{file}"), "");
    }
    machine.install_headers("venv/Library", 20260112);
    machine.write("venv/Library/include/sycl/ur_api.h", "");
    machine.set("LIBTORCH", "venv/Lib/site-packages/torch");
    let libtorch = crate::toolchain::Libtorch::find_in(&machine.env).unwrap();
    let runtime = SyclRuntime::find_in(&machine.env, Some(&libtorch), None).unwrap();
    let library = machine.root.join("venv/Library");
    assert_eq!(runtime.file.path, library.join("bin/sycl8.dll"));
    assert_eq!(runtime.lib_dir, library.join("lib"));
    assert_eq!(
        runtime.include_dirs,
        [library.join("include"), library.join("include/sycl")]
    );

    // As in the wheel of intel-sycl-rt 2025.3.1.
    fs::remove_file(library.join("include/sycl/ur_api.h")).unwrap();
    machine.write("venv/include/ur_api.h", "");
    let runtime = SyclRuntime::find_in(&machine.env, Some(&libtorch), None).unwrap();
    assert_eq!(
        runtime.include_dirs,
        [machine.root.join("venv/include"), library.join("include")]
    );
}

#[test]
fn a_build_script_gets_no_executor_and_no_run_path() {
    let mut machine = machine();
    machine.set("OUT_DIR", "out");
    machine.set("DEP_TCH_XPU_RPATH", "torch/lib");
    machine.env.set("TORCH_XPU_ARCH_LIST", "bmg");
    let mut kernels = Kernels::new("norms");
    let (built, lines) = crate::cargo::build(kernels.file("a.cpp"), machine.env.clone()).unwrap();
    assert_eq!(built.targets, ["bmg", "spirv"]);
    assert_eq!(built.path, machine.root.join("out/norms.dll"));
    assert!(!lines.concat().contains("rpath"));
}
