use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::Stdio;

use tch_xpu_abi::library::{ImageKind, LibraryFile, Want};
use tch_xpu_build::toolchain::Compiler;

use super::*;

#[test]
fn one_file_holds_three_images_that_survive_gc_sections_and_strip() {
    let dir = folder();
    let path = dir.path().join("libfill.so");
    let source = dir.path().join("fill é.cpp");
    fs::write(&source, include_str!("../kernels/fill.cpp")).unwrap();
    let mut build = tch_xpu("build");
    exits(
        0,
        build
            .arg(&source)
            .args(["--target", "cpu,spirv", "--check", "-DVALUE=7", "-o"])
            .arg(&path),
    );
    assert_has(
        &fs::read_to_string(dir.path().join("compile_commands.json")).unwrap(),
        &["-DVALUE=7"],
    );
    let again = exits(0, &mut build).err;
    assert!(
        again.starts_with("wrote ") && again.ends_with("from the cache\n"),
        "{again}"
    );

    exits(0, build.args(["--", "-Wl,--gc-sections"]));
    exits(0, Command::new("strip").arg(&path));
    let bytes = fs::read(&path).unwrap();
    let library = LibraryFile::parse(&bytes).unwrap();
    let kinds = [
        (Want::Gpu(None), ImageKind::Gpu),
        (Want::Cpu, ImageKind::Cpu),
        (Want::Checked, ImageKind::Checked),
    ];
    for (want, kind) in kinds {
        let image = library.select(want).unwrap();
        assert_eq!((image.kind, image.outer), (kind, kind == ImageKind::Gpu));
        assert!(image.exports.contains(&"fill".to_owned()));
        assert_has(
            &String::from_utf8_lossy(image.manifest),
            &["fill(y: Out<f32, [n]>"],
        );
        assert_eq!(image.compiler, Some(Compiler::find().unwrap().version));
        // These come with the compiler, and a user's machine may not have them.
        let intel = ["libsvml", "libirng", "libimf", "libintlc"];
        assert!(
            !image
                .needed
                .iter()
                .any(|name| intel.iter().any(|intel| name.starts_with(intel)))
        );
    }
}

/// The real compiler reads a source once for the host and once for each device.
#[test]
fn a_header_of_any_pass_rebuilds_only_what_includes_it() {
    let dir = folder();
    let write = |name: &str, text: &str| fs::write(dir.path().join(name), text).unwrap();
    write(
        "a.cpp",
        "#ifdef __SYCL_DEVICE_ONLY__\n#include \"device.h\"\n#else\n#include \"host.h\"\n#endif",
    );
    write("b.cpp", "extern \"C\" void b() {}");
    write("device.h", "");
    write("host.h", "");
    let compiled = || {
        let mut command = tch_xpu("build");
        command.current_dir(&dir).env("TCH_XPU_CACHE", "cache");
        let log = exits(
            0,
            command.args(["a.cpp", "b.cpp", "-t", "spirv", "-o", "lib.so"]),
        )
        .err;
        let sources = log
            .lines()
            .filter_map(|line| line.strip_prefix("compiling "));
        sources.map(str::to_owned).collect::<Vec<_>>()
    };
    assert_eq!(compiled().len(), 2);
    assert_eq!(compiled().len(), 0);
    for header in ["device.h", "host.h"] {
        write(header, "// changed");
        assert_eq!(compiled(), ["a.cpp (gpu)"], "{header}");
    }
    assert_has(
        &exits(0, tch_xpu("inspect").arg(dir.path().join("lib.so"))).out,
        &["no device image"],
    );
}

#[test]
fn wrong_targets_are_errors_that_write_nothing() {
    let dir = folder();
    for (target, advice) in [
        ("b580", "did you mean `bmg`"),
        ("", "empty"),
        (",", "empty"),
    ] {
        let arguments = ["tests/kernels/fill.cpp", "--target", target, "-o"];
        let run = exits(
            1,
            tch_xpu("build")
                .args(arguments)
                .arg(dir.path().join("lib.so")),
        );
        assert_has(&run.err, &[advice]);
    }
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 0);
}

#[test]
fn a_compile_error_arrives_with_its_line() {
    let dir = folder();
    fs::write(dir.path().join("bad.cpp"), "\nint broken = undeclared;").unwrap();
    let run = exits(
        1,
        tch_xpu("build")
            .current_dir(&dir)
            .args(["bad.cpp", "-t", "spirv", "-o", "lib.so"]),
    );
    assert_has(
        &run.err,
        &[
            "bad.cpp:2:14: error: use of undeclared identifier",
            "int broken = undeclared;",
        ],
    );
    assert!(!dir.path().join("lib.so").exists());
}

/// The stand-in compiler of tch-xpu-build's tests stalls with its object half written.
#[test]
fn a_killed_build_leaves_no_compiler_and_nothing_that_the_next_one_trusts() {
    for signal in ["TERM", "KILL"] {
        kill_a_build(signal);
    }
}

fn kill_a_build(signal: &str) {
    let dir = folder();
    let place = |path: &str| dir.path().join(path);
    let real = Compiler::find().unwrap();
    fs::create_dir(place("bin")).unwrap();
    let fake = concat!(env!("CARGO_MANIFEST_DIR"), "/../builder/tests/fake/icpx");
    std::os::unix::fs::symlink(fake, place("bin/icpx")).unwrap();
    std::os::unix::fs::symlink(real.root.join("include"), place("include")).unwrap();
    fs::write(
        place("banner"),
        format!("Intel(R) oneAPI DPC++/C++ Compiler {}", real.version),
    )
    .unwrap();
    fs::write(place("a.cpp"), "extern \"C\" void whole() {}").unwrap();
    fs::write(
        place("hook"),
        "truncate -s 100 \"$TMPDIR\"/out/*.o; exec 9>pipe; echo stalled >&9; sleep 100; echo survived >&9",
    )
    .unwrap();
    exits(0, Command::new("mkfifo").arg(place("pipe")));
    let build = || {
        let mut command = tch_xpu("build");
        command
            .current_dir(&dir)
            .args(["a.cpp", "-t", "spirv", "-o", "lib.so"]);
        command
            .env("TCH_XPU_ICPX", place("bin/icpx"))
            .env("TCH_XPU_CACHE", place("cache"));
        command
    };

    // Opened for writing too, so that a build that fails early can be reported through it.
    let pipe = fs::File::options()
        .read(true)
        .write(true)
        .open(place("pipe"))
        .unwrap();
    let mut child = build()
        .env("FAKE_HOOK", "hook")
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let (id, mut ended) = (child.id().to_string(), pipe.try_clone().unwrap());
    let waiter = std::thread::spawn(move || writeln!(ended, "{:?}", child.wait()).unwrap());
    let mut reader = BufReader::new(fs::File::open(place("pipe")).unwrap());
    drop(pipe);
    assert_eq!(reader.by_ref().lines().next().unwrap().unwrap(), "stalled");
    exits(
        0,
        Command::new("bash").args(["-c", "kill -s $0 $1", signal, &id]),
    );
    waiter.join().unwrap();
    // The pipe ends once the last of the compiler's processes has.
    assert!(
        !std::io::read_to_string(reader)
            .unwrap()
            .contains("survived")
    );
    assert!(!place("lib.so").exists());

    assert_has(&exits(0, &mut build()).err, &["compiling a.cpp"]);
    assert_has(
        &exits(0, tch_xpu("inspect").arg(place("lib.so"))).out,
        &["whole"],
    );
}

#[test]
fn a_described_kernel_whose_types_contradict_its_signature_does_not_build() {
    let dir = folder();
    let source = dir.path().join("types.cpp");
    fs::write(
        &source,
        r#"#include <tch_xpu/kernel.hpp>
           namespace mine {
           TCH_XPU_KERNEL(twice, "(x: In<bf16, [2]>, queue)", const sycl::half2* x, sycl::queue&) {
             return tch_xpu::ok;
           }
           }"#,
    )
    .unwrap();
    let (mut build, path) = (tch_xpu("build"), dir.path().join("libtypes.so"));
    let run = exits(1, build.arg(source).args(["--target=cpu", "-o"]).arg(&path));
    assert_has(&run.err, &["`twice`", "In<bf16", "`const f16*` there"]);
    assert!(!path.exists());
}

#[test]
fn flags_from_cmake_work_for_every_image() {
    let Some(_) = ocloc() else { return };
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("libforced.so");
    let mut build = tch_xpu("build");
    build
        .args(["tests/kernels/unoptimised.cpp", "-t", "bmg,spirv,cpu", "-o"])
        .arg(&path);
    let flags = "-- -fsycl -fvisibility=hidden -include tests/kernels/forced.hpp -L . -l m -O0 -fPIC \
                 -fsycl-targets=spir64_gen -fsycl-device-code-split=per_kernel -fsycl-max-parallel-link-jobs=2 \
                 -fno-sycl-instrument-device-code -Xarch_device -DSIDE=1 -Xarch_host -DSIDE=2 -Werror";
    let run = exits(
        0,
        build
            .args(flags.split_whitespace())
            .args(["-Xs", "-device bmg"]),
    );
    // Without optimisation, the GPU's compiler warns of the calls that remain.
    let mut warnings = run.err.lines().filter(|line| line.contains("warning: "));
    assert!(warnings.all(|it| it.contains("Stack call")), "{}", run.err);
    let bytes = fs::read(path).unwrap();
    let images = LibraryFile::parse(&bytes).unwrap().images;
    assert_eq!(images.len(), 2);
    assert!(images.iter().all(|image| image.dispatchers().eq(["fill"])));
}

#[test]
fn a_header_in_utf16_is_named_without_a_crash_dump() {
    let dir = folder();
    fs::write(dir.path().join("a.cpp"), "#include \"wide.h\"").unwrap();
    fs::write(dir.path().join("wide.h"), b"\xff\xfe\n\0").unwrap();
    let mut build = tch_xpu("build");
    let run = exits(
        1,
        build
            .current_dir(&dir)
            .args(["a.cpp", "-t", "spirv", "-o", "lib.so"]),
    );
    assert_has(&run.err, &["UTF-16", "wide.h"]);
    assert!(run.err.len() < 500, "{}", run.err);
}

#[test]
fn nothing_is_written_beside_a_device() {
    let dir = folder();
    std::os::unix::fs::symlink("/dev/stdout", dir.path().join("out")).unwrap();
    let mut build = tch_xpu("build");
    build.args(["tests/kernels/fill.cpp", "-t", "spirv", "-DVALUE=7", "-o"]);
    let output = build.arg(dir.path().join("out")).output().unwrap();
    LibraryFile::parse(&output.stdout).unwrap();
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 1);
}

#[test]
fn a_kernels_own_register_mode_overrides_the_librarys() {
    let Some(_) = crate::ocloc() else { return };
    let dir = folder();
    let library = dir.path().join("lib.so");
    for mode in ["128", "256"] {
        let arguments = [
            "tests/kernels/registers.cpp",
            "-t",
            "bmg,ptl-h,cpu",
            "--grf",
            mode,
            "-o",
        ];
        exits(0, tch_xpu("build").args(arguments).arg(&library));
        let report =
            tch_xpu_build::inspect::Report::of_bytes(&fs::read(&library).unwrap(), None).unwrap();
        assert_eq!(report.kernels().count(), 12);
        for kernel in report.kernels() {
            let wanted = ["128", "256"]
                .into_iter()
                .find(|own| kernel.name.contains(own));
            assert_eq!(
                kernel.registers.to_string(),
                wanted.unwrap_or(mode),
                "{}",
                kernel.name
            );
        }
    }
}
