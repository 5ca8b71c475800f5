//! Builds the test kernels, and runs one of them on a slice.

use std::collections::HashMap;
use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};

use bytemuck::Pod;
use rand::distr::{Distribution, StandardUniform};
use rand::{RngExt, SeedableRng, rngs::SmallRng};
use tch_xpu::checked::Checks;
use tch_xpu::{Library, Xpu, XpuKind};
use tch_xpu_build::Kernels;
use tch_xpu_build::toolchain::Ocloc;

use crate::support;

/// Each source, and the GPU that it is for. Only Xe-HPG has products of 8 columns.
const SOURCES: [(&str, &str); 10] = [
    ("registers", "bmg"),
    ("memory", "bmg"),
    ("blocks", "bmg"),
    ("launches", "bmg"),
    ("faults", "bmg"),
    ("hazards", "bmg"),
    ("built_ins", "bmg"),
    ("language", "bmg"),
    ("sub_groups", "bmg"),
    ("narrow", "dg2"),
];

pub fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/executor/kernels/{name}.cpp"))
}

pub fn kernels(name: &str) -> Kernels {
    let mut kernels = Kernels::new(name);
    if matches!(name, "language" | "sub_groups") {
        kernels.flag("-Xspirv-translator").flag(
            "-spirv-ext=+SPV_INTEL_split_barrier,+SPV_INTEL_2d_block_io,\
             +SPV_INTEL_subgroup_matrix_multiply_accumulate",
        );
    }
    if name == "narrow" {
        kernels.needs(["dpas8"]);
    }
    kernels.file(source(name));
    kernels
}

pub fn open(name: &'static str, xpu: &Xpu) -> Library {
    type Key = (&'static str, String);
    static OPEN: LazyLock<Mutex<HashMap<Key, Library>>> = LazyLock::new(Mutex::default);
    let mut kernels = kernels(name);
    kernels.targets(support::targets());
    let path = support::build(&format!("executor_{name}"), kernels.check(true));
    let mut all = OPEN.lock().unwrap();
    let library = all.entry((name, format!("{xpu} {:?}", xpu.checks())));
    // SAFETY: it was just built from the tests' own source.
    let load = || unsafe { Library::open(xpu, path) }.unwrap();
    library.or_insert_with(load).clone()
}

/// Runs a case on `input`, with `output` as it starts, and returns the output. The case runs on the
/// device under test, and in checked mode, which must find nothing and give the same.
#[track_caller]
pub fn run_on<I: Pod, O: Pod>(
    source: &'static str,
    case: &str,
    input: &[I],
    output: &[O],
) -> Vec<O> {
    let signature = format!("{case}(input: In<u8, [m]>, output: InOut<u8, [n]>, queue)");
    let launch = |xpu: &Xpu| -> Vec<u8> {
        // SAFETY: every case has this signature, and its test gives it the sizes that it needs.
        let kernel = unsafe { open(source, xpu).kernel(&signature) }.unwrap();
        let input = support::on(xpu, bytemuck::cast_slice::<I, u8>(input));
        let mut output = support::on(xpu, bytemuck::cast_slice::<O, u8>(output));
        let launched = kernel.launch(&[(&input).into(), (&mut output).into()]);
        launched.unwrap_or_else(|error| panic!("{error}"));
        support::values(&output)
    };
    let checked = launch(&Xpu::cpu().unwrap().checked(Checks::default()));
    let mut xpu = support::xpu();
    if xpu.kind() == XpuKind::Gpu && source == "narrow" {
        xpu = Xpu::cpu().unwrap();
    }
    let bytes = launch(&xpu);
    // A GPU's approximations are its own.
    let same = xpu.kind() == XpuKind::Gpu || bytes == checked;
    assert!(same, "{case} gives something else in checked mode");
    bytemuck::pod_collect_to_vec(&bytes)
}

/// Runs a case on an output of zeros, which must become `expected`.
#[track_caller]
pub fn expect<I: Pod, O: Pod + PartialEq + Debug>(
    source: &'static str,
    case: &str,
    input: &[I],
    expected: &[O],
) {
    expect_near(source, case, input, expected, |got: O, wanted| {
        got == wanted
    });
}

#[track_caller]
pub fn expect_near<I: Pod, O: Pod + Debug, E: Copy + Debug>(
    source: &'static str,
    case: &str,
    input: &[I],
    expected: &[E],
    near: impl Fn(O, E) -> bool,
) {
    let got = run_on(source, case, input, &vec![O::zeroed(); expected.len()]);
    for (i, (&got, &wanted)) in got.iter().zip(expected).enumerate() {
        assert!(
            near(got, wanted),
            "{case}[{i}] is {got:?}, wanted {wanted:?}"
        );
    }
}

/// Equal, or both NaN.
pub fn same(got: f32, wanted: f32) -> bool {
    got == wanted || (got.is_nan() && wanted.is_nan())
}

pub fn random<T>(count: usize, seed: u64) -> Vec<T>
where
    StandardUniform: Distribution<T>,
{
    let values = SmallRng::seed_from_u64(seed).random_iter();
    values.take(count).collect()
}

/// The lanes of `two_in_three` in cases.hpp.
pub fn enabled(lane: usize) -> bool {
    !lane.is_multiple_of(3)
}

/// What a case gives that reads `K` vectors of 16 lanes at a time, and puts `R` for them.
pub fn by_lanes<I: Copy, O, const K: usize, const R: usize>(
    input: &[I],
    f: impl Fn([I; K]) -> [O; R],
) -> Vec<O>
where
    O: Copy,
{
    let item = |operands: &[I]| {
        let lane = |lane| f(std::array::from_fn(|k| operands[16 * k + lane]));
        let lanes: Vec<_> = (0..16).map(lane).collect();
        (0..16 * R).map(move |i| lanes[i % 16][i / 16])
    };
    input.chunks(16 * K).flat_map(item).collect()
}

#[test]
fn every_test_kernel_compiles_for_its_gpu() {
    if !matches!(Ocloc::find(), Ok(Some(_))) {
        return support::not_tested("no ocloc, so the test kernels were not built for a GPU");
    }
    for (name, gpu) in SOURCES {
        let mut kernels = kernels(name);
        kernels.targets([gpu]).cpu(false);
        let built = kernels.build_to(support::scratch(&format!("executor_{name}_gpu")));
        assert_eq!(built.unwrap_or_else(|e| panic!("{e}")).targets, [gpu]);
    }
}
