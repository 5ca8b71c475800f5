//! Expected figures follow from the source of `kernels/figures.cpp`.

use serde_json::json;
use tch_xpu_abi::gpu::{Gmdid, KNOWN_GPUS};
use tch_xpu_abi::library::{ImageKind, LibraryFile, Want};
use tch_xpu_build::toolchain::Compiler;

use super::*;

fn image(path: &Path) -> Value {
    exits(0, tch_xpu("inspect").arg(path).arg("--json")).json()["images"][0].take()
}

/// The kernel's entry for each GPU.
fn kernel<'a>(image: &'a Value, name: &str) -> Vec<&'a Value> {
    let all = image["kernels"].as_array().unwrap();
    let found: Vec<_> = all.iter().filter(|kernel| kernel["name"] == name).collect();
    assert_eq!(
        found.len(),
        image["gmdids"].as_array().unwrap().len(),
        "{name}"
    );
    found
}

#[test]
fn it_reports_gpus_registers_and_exports() {
    let Some((path, _)) = figures() else { return };
    let image = image(path);
    assert_eq!(image["gmdids"], json!(["20.1.0", "30.0.4"]));
    let major = Compiler::find().unwrap().runtime.major;
    assert_eq!(image["libsycl"], format!("libsycl.so.{major}"));
    assert_eq!(
        image["exports"][0],
        json!({ "name": "doubles", "signature": null })
    );
    let kernels = image["kernels"].as_array().unwrap();
    assert_eq!(kernels.len(), 10);
    assert!(
        kernels.iter().all(|kernel| kernel["registers"] == 256),
        "{image:#}"
    );
    let text = exits(0, tch_xpu("inspect").arg(path)).out;
    assert_has(
        &text,
        &["20.1.0", "30.0.4", "256", "two_products(ab: In<f16, [384]>"],
    );
}

#[test]
fn it_reports_slm_dpas_and_fp64() {
    let Some((path, _)) = figures() else { return };
    let image = image(path);
    for products in kernel(&image, "TwoProducts") {
        assert_eq!(products["slm_bytes"], 2048);
        assert_eq!(products["code"]["dpas"], 2);
        assert_eq!(products["code"]["fp64"], 0);
    }
    for doubles in kernel(&image, "Doubles") {
        // To double, the product, and back.
        assert_eq!(doubles["code"]["fp64"], 3);
    }
}

#[test]
fn spills_are_reported_and_warned_of() {
    let Some((path, warnings)) = figures() else {
        return;
    };
    let image = image(path);
    for spilling in [kernel(&image, "Spills"), kernel(&image, "PlainSpills")].concat() {
        // 20 KiB are live, and 256 registers hold 16.
        assert!(spilling["spill_bytes"].as_u64() >= Some(4096), "{spilling}");
        assert_ne!(spilling["code"]["loops"], json!([]));
        let [name, target] = ["name", "target"].map(|key| spilling[key].as_str().unwrap());
        assert_has(
            warnings,
            &[&format!(
                "warning: the kernel {name} spills {} bytes on {target}",
                spilling["spill_bytes"]
            )],
        );
    }
    for name in ["TwoProducts", "PrivateArray"] {
        assert!(
            kernel(&image, name)
                .iter()
                .all(|kernel| kernel["spill_bytes"] == 0)
        );
        assert!(!warnings.contains(name));
    }
}

#[test]
fn the_register_mode_reaches_every_kernel_of_a_family() {
    let Some(_) = figures() else { return };
    let (path, _) = build_figures("libfamily.so", "xe2-lpg,30.1.0", "128");
    let image = image(&path);
    assert_eq!(image["gmdids"], json!(["20.4.4", "30.1.0"]));
    assert!(
        image["kernels"]
            .as_array()
            .unwrap()
            .iter()
            .all(|kernel| kernel["registers"] == 128)
    );
}

#[test]
fn it_prints_the_assembly_it_counted() {
    let Some((path, _)) = figures() else { return };
    let only = ["--asm", "--kernel", "TwoProducts", "--target", "BMG"];
    let listing = exits(0, tch_xpu("inspect").arg(path).args(only)).out;
    assert!(listing.starts_with("// TwoProducts for bmg\n"), "{listing}");
    assert_eq!(listing.matches(" dpas.8x8 ").count(), 2);
    assert_has(listing.trim_end().lines().last().unwrap(), &["EOT"]);
    let instructions = listing
        .lines()
        .filter(|line| line.starts_with([' ', '(']))
        .count();
    assert_eq!(
        kernel(&image(path), "TwoProducts")[0]["code"]["instructions"],
        instructions
    );
    exits(1, tch_xpu("inspect").arg(path).args(["--kernel", "Absent"]));
}

#[test]
fn only_the_kernels_that_match_are_disassembled() {
    let Some((path, _)) = figures() else { return };
    let dir = folder();
    let (counting, log) = (dir.path().join("ocloc"), dir.path().join("log"));
    let script = "#!/bin/sh\n[ \"$1\" != disasm ] || echo >>\"$LOG\"\nexec \"$REAL\" \"$@\"";
    std::fs::write(dir.path().join("script"), script).unwrap();
    // A file that this process has written could still be open in a fork, and so be busy.
    exits(
        0,
        Command::new("install")
            .arg(dir.path().join("script"))
            .arg(&counting),
    );
    let runs = |code, arguments: &[&str]| {
        std::fs::write(&log, "").unwrap();
        let mut command = tch_xpu("inspect");
        command.env("TCH_XPU_OCLOC", &counting).env("LOG", &log);
        exits(
            code,
            command
                .env("REAL", ocloc().unwrap().path)
                .arg(path)
                .args(arguments),
        );
        std::fs::read(&log).unwrap().len()
    };
    assert_eq!(runs(1, &["-k", "Absent"]), 0);
    assert_eq!(runs(0, &["-k", "TwoProducts"]), 2);
    assert_eq!(runs(0, &["-k", "TwoProducts", "-t", "bmg"]), 1);
}

#[test]
fn a_long_template_name_fits_a_line_and_stays_distinct() {
    use tch_xpu_abi::symbol::short_name;
    let tile = |rows| {
        format!(
            "cute::Tile<cute::tuple<{}>>",
            vec![format!("cute::C<{rows}>"); 40].join(", ")
        )
    };
    let [one, other] =
        [8, 16].map(|rows| short_name(&format!("my::Gemm<{}, my::Policy, 2>", tile(rows))));
    let (name, digest) = one.split_once(" #").unwrap();
    assert_eq!(
        (name, digest.len()),
        ("my::Gemm<Tile<tuple<…>>, Policy, 2>", 8)
    );
    assert!(other.starts_with(name) && other != one);
    assert_eq!(short_name("my::Gemm<cute::C<8>>"), "my::Gemm<cute::C<8>>");
}

#[test]
fn without_ocloc_it_says_what_is_missing() {
    let Some((path, _)) = figures() else { return };
    let report = exits(
        0,
        tch_xpu("inspect")
            .arg(path)
            .arg("--json")
            .env("TCH_XPU_OCLOC", "/bin/false"),
    )
    .json();
    let products = kernel(&report["images"][0], "TwoProducts")[0];
    assert_eq!(
        (&products["slm_bytes"], &products["code"]),
        (&json!(2048), &json!(null))
    );
    assert_has(report["notes"][0].as_str().unwrap(), &["not counted"]);
}

#[test]
fn a_library_with_no_device_image_is_named_as_such() {
    let dir = folder();
    let path = dir.path().join("libhost.so");
    host_library(&path, "extern \"C\" { int data; void host_only() {} }");
    let text = exits(0, tch_xpu("inspect").arg(&path)).out;
    assert_has(
        &text,
        &["not built by tch-xpu", "no device image", "no SYCL runtime"],
    );
    assert_eq!(
        image(&path)["exports"],
        json!([{ "name": "host_only", "signature": null }])
    );
    assert_has(
        &exits(1, tch_xpu("inspect").arg(&path).arg("--asm")).err,
        &["no GPU machine code"],
    );
    let bytes = std::fs::read(path).unwrap();
    assert_eq!(
        LibraryFile::parse(&bytes)
            .unwrap()
            .select(Want::Cpu)
            .unwrap()
            .kind,
        ImageKind::Foreign
    );
}

#[test]
fn an_image_is_chosen_by_the_compatibility_table() {
    let Some((path, _)) = figures() else { return };
    // Without its record, it is what plain icpx would have built.
    let dir = folder();
    let foreign = dir.path().join("foreign.so");
    exits(
        0,
        Command::new("objcopy")
            .args([
                "--rename-section=.tchinfo=.other",
                "--rename-section=.tchsum=.unknown",
            ])
            .arg(path)
            .arg(&foreign),
    );
    for (path, kind) in [(path, ImageKind::Gpu), (&foreign, ImageKind::Foreign)] {
        let bytes = std::fs::read(path).unwrap();
        let library = LibraryFile::parse(&bytes).unwrap();
        assert_eq!(library.images[0].targets, ["bmg", "ptl-h"]);
        assert!(
            library.images[0]
                .sycl_kernels
                .contains(&"_ZTS6Spills".to_owned())
        );
        let on = |id: &str| library.select(Want::Gpu(id.parse::<Gmdid>().ok()));
        for id in ["20.1.0", "20.2.0", "20.4.4", "30.1.0", "not known"] {
            assert_eq!(on(id).unwrap().kind, kind);
        }
        let refusal = on("12.56.5").unwrap_err().to_string();
        assert_has(
            &refusal,
            &[
                "bmg, ptl-h (GMDID 20.1.0, 30.0.4)",
                "12.56.5 or 12.55.8",
                "`acm-g11`",
            ],
        );
        assert_has(&on("30.0.0").unwrap_err().to_string(), &["`30.0.0`"]);
        assert_has(
            &library.select(Want::Cpu).unwrap_err().to_string(),
            &["bmg", "`cpu`"],
        );
    }
}

/// PyTorch's extension builder compresses device code, and other linkers store pointers otherwise.
#[test]
fn compressed_code_linked_by_lld_still_lists_its_kernels() {
    let dir = folder();
    let path = dir.path().join("libcompressed.so");
    let flags = [
        "-fsycl",
        "--offload-compress",
        "-fuse-ld=lld",
        "-Wl,-z,pack-relative-relocs",
    ];
    // A kernel of plain types needs none of SYCL's slow headers.
    let source = "template <class Name, class F> [[clang::sycl_kernel]] void launch(const F& f) { f(); }\n\
                  extern \"C\" void run(int* p) { launch<class Tiny>([=] { p[0] = p[1] * p[2]; }); }";
    std::fs::write(dir.path().join("a.cpp"), source).unwrap();
    let mut icpx = Command::new(Compiler::find().unwrap().path);
    exits(
        0,
        icpx.current_dir(&dir)
            .args(flags)
            .args(["-shared", "-fPIC", "a.cpp", "-o"])
            .arg(&path),
    );

    let bytes = std::fs::read(&path).unwrap();
    let library = LibraryFile::parse(&bytes).unwrap();
    let image = library.select(Want::Cpu).unwrap();
    const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
    assert!(image.device_code[0].bytes.starts_with(&ZSTD_MAGIC));
    assert_eq!(image.targets, ["spirv"]);
    assert_eq!(image.sycl_kernels, ["_ZTSZ3runE4Tiny"]);
}

#[test]
fn the_table_of_gpus_agrees_with_ocloc() {
    let Some(ocloc) = ocloc() else { return };
    // An ocloc may be too old for the newest, or have dropped the oldest.
    let known = KNOWN_GPUS
        .iter()
        .filter(|gpu| !ocloc.ids(gpu.target).is_empty());
    let checked =
        known.inspect(|gpu| assert_eq!(ocloc.ids(gpu.target), [gpu.gmdid], "{}", gpu.target));
    assert!(checked.count() >= 10);
}
