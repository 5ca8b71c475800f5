//! The machine code of each family that is on. These are static figures: no GPU runs here.

use std::fs;
use std::path::Path;

use tch_xpu_build::Kernels;
use tch_xpu_build::inspect::{Kernel, Report};

const TARGETS: [&str; 3] = ["bmg", "ptl-h", "pvc"];

fn sources(family: &str) -> Kernels {
    let folder = fs::read_dir(Path::new("kernels").join(family)).unwrap();
    let mut sources: Vec<_> = folder.map(|entry| entry.unwrap().path()).collect();
    sources.retain(|path| path.extension().is_some_and(|ending| ending == "cpp"));
    sources.sort();
    let mut kernels = Kernels::new(family);
    kernels.files(sources).include("include");
    kernels
}

fn machine_code(family: &str) -> Vec<Kernel> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("library");
    let built = sources(family).targets(TARGETS).build_to(&path);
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

/// Instructions for each `dpas` in the shortest loop that has any, for each kernel named `name`.
fn main_loops(kernels: &[Kernel], name: &[&str]) -> Vec<f64> {
    let named = kernels
        .iter()
        .filter(|kernel| name.iter().all(|part| kernel.name.contains(part)));
    named
        .filter(|kernel| kernel.target != "pvc" && !kernel.name.contains("f8e4m3fn"))
        .map(|kernel| {
            let loops = &kernel.code.as_ref().unwrap().loops;
            let main = loops
                .iter()
                .filter(|each| each.dpas > 0)
                .min_by_key(|each| each.instructions)
                .unwrap();
            println!(
                "{}/{} on {} in {}",
                main.instructions, main.dpas, kernel.target, kernel.name
            );
            main.instructions as f64 / main.dpas as f64
        })
        .collect()
}

/// The kernels that memory limits, by family.
const STREAMING: [(&str, &[&str]); 6] = [
    ("activation", &["softmax<", "for_each_run<"]),
    ("attention", &["attend<", "merge<"]),
    ("gemm", &["dot_rows<", "sum_rows<", "thin_of<"]),
    ("norm", &["normalise<", "standardise<"]),
    ("paged", &["attend<", "merge<", "reshape_and_cache_flash<"]),
    ("rope", &["rope<", "rotary_embedding<"]),
];

fn assert_streams(kernels: &[Kernel], name: &str) {
    let named = Vec::from_iter(
        kernels
            .iter()
            .filter(|it| it.name.contains(name) && it.target != "pvc"),
    );
    assert!(!named.is_empty(), "wanted {name}");
    for kernel in named {
        let bytes = kernel.code.as_ref().unwrap().bytes_in_flight;
        let (name, target, registers) = (&kernel.name, &kernel.target, kernel.registers);
        assert!(
            bytes >= 2048 && registers <= 128,
            "{bytes} bytes with {registers} registers: {name} on {target}"
        );
    }
}

#[test]
#[ignore = "needs ocloc"]
fn no_spill_no_fp64_and_tight_loops() {
    // The family, its kernels, and the most instructions for each dpas in f16 and in bf16.
    let limits: [(&str, &[&str], [f64; 2]); 5] = [
        ("gemm", &["multiply<", "KByN"], [2.5, 2.5]),
        ("gemm", &["multiply<", "NByK"], [2.5, 2.5]),
        // Rounding to bf16 takes 16 lanes an instruction, and to f16 32.
        ("attention", &["flash<", ", 128>"], [4.1, 4.2]),
        // Half as many products for the same softmax.
        ("attention", &["flash<", ", 64>"], [5.0, 5.2]),
        ("paged", &["prefill<", ", 128>"], [5.0, 5.0]),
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
        for (_, names) in STREAMING.iter().filter(|it| it.0 == family) {
            names.iter().for_each(|name| assert_streams(&kernels, name));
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
