//! The machine code of each family that is on. These are static figures: no GPU runs here.

use std::fs;
use std::path::Path;

use tch_xpu_build::Kernels;
use tch_xpu_build::inspect::{Kernel, Report};

const TARGETS: [&str; 3] = ["bmg", "ptl-h", "pvc"];

/// The family's sources, with the register mode that its library in the crate records.
fn as_shipped(family: &str) -> Kernels {
    let shipped = Path::new(env!("OUT_DIR")).join(libloading::library_filename(family));
    let report = Report::of_bytes(&fs::read(shipped).unwrap(), None).unwrap();
    let image = &report.images[0];
    assert_eq!(image.kind, "gpu", "the outer image of {family}");
    let folder = fs::read_dir(Path::new("kernels").join(family)).unwrap();
    let mut sources: Vec<_> = folder.map(|entry| entry.unwrap().path()).collect();
    sources.retain(|path| path.extension().is_some_and(|ending| ending == "cpp"));
    sources.sort();
    let mut kernels = Kernels::new(family);
    kernels.files(sources).include("include");
    if let Some(mode) = &image.grf {
        kernels.grf(mode);
    }
    kernels
}

fn machine_code(family: &str) -> Vec<Kernel> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("library");
    let built = as_shipped(family).targets(TARGETS).build_to(&path);
    let warnings = built.unwrap_or_else(|error| panic!("{error}")).warnings;
    assert!(warnings.is_empty(), "{family}: {warnings:?}");
    let kernels: Vec<Kernel> = Report::of_file(path).unwrap().kernels().cloned().collect();
    for target in TARGETS {
        assert!(
            kernels.iter().any(|k| k.target == target),
            "{family} has no code for {target}"
        );
    }
    kernels
}

/// Instructions for each `dpas` in the first loop that has any, for each kernel named `name`.
fn main_loops(kernels: &[Kernel], name: &[&str]) -> Vec<f64> {
    let named = kernels
        .iter()
        .filter(|kernel| name.iter().all(|part| kernel.name.contains(part)));
    named
        .filter(|kernel| kernel.target != "pvc")
        .map(|kernel| {
            let loops = &kernel.code.as_ref().unwrap().loops;
            let main = loops.iter().find(|each| each.dpas > 0).unwrap();
            println!(
                "{}/{} on {} in {}",
                main.instructions, main.dpas, kernel.target, kernel.name
            );
            main.instructions as f64 / main.dpas as f64
        })
        .collect()
}

#[test]
#[ignore = "needs ocloc"]
fn no_spill_no_fp64_and_tight_loops() {
    // The family, its kernels, and the most instructions for each dpas in f16 and in bf16.
    let limits: [(&str, &[&str], [f64; 2]); 4] = [
        ("gemm", &["multiply<", "KByN"], [2.5, 2.5]),
        ("gemm", &["multiply<", "NByK"], [2.5, 2.5]),
        // Rounding to bf16 takes 16 lanes an instruction, and to f16 32.
        ("attention", &["flash<", ", 128>"], [4.1, 4.2]),
        // Half as many products for the same softmax.
        ("attention", &["flash<", ", 64>"], [5.0, 5.2]),
    ];
    let mut limited = 0;
    for family in env!("FAMILIES").split(' ') {
        let kernels = machine_code(family);
        for kernel in &kernels {
            let figures = (kernel.spill_bytes, kernel.code.as_ref().unwrap().fp64);
            assert_eq!(
                figures,
                (0, 0),
                "spill and fp64 of {} on {}",
                kernel.name,
                kernel.target
            );
        }
        for (_, name, most) in limits.iter().filter(|limit| limit.0 == family) {
            for (kind, most) in ["half", "bfloat16"].into_iter().zip(most) {
                let found = main_loops(&kernels, &[*name, &[kind]].concat());
                assert_eq!(found.len(), 2, "wanted {name:?} in {kind} for two GPUs");
                let tight = found.iter().all(|ratio| ratio <= most);
                assert!(tight, "{name:?} in {kind}: {found:?}");
            }
            limited += 1;
        }
    }
    assert_eq!(limited, limits.len());
}
