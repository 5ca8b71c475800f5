//! What ships. OpenCL's CPU device runs the SPIR-V of the GPU image, and the executor must agree.

use std::fs;
use std::process::Command;
use std::sync::LazyLock;

use bytemuck::Pod;
use tch_xpu::tch::{Device, Kind, Tensor};
use tch_xpu::{Library, Xpu};
use tch_xpu_build::Kernels;
use tch_xpu_build::toolchain::Compiler;

use crate::cases::{random, source};
use crate::support;

/// The executor's image, and the GPU's.
fn images(name: &str) -> [Library; 2] {
    let mut kernels = Kernels::new(name);
    kernels.file(source(name)).targets(["spirv", "cpu"]);
    let both = support::build(&format!("images_{name}"), &kernels);
    // Without its record, the outer image loads as anyone's library does.
    let outer = tempfile::NamedTempFile::new().unwrap();
    let mut objcopy = Command::new(Compiler::find().unwrap().tools_dir.join("llvm-objcopy"));
    objcopy.args([
        "--rename-section=.tchinfo=.unknown",
        "--rename-section=.tchsum=.other",
    ]);
    support::succeed(objcopy.arg(&both).arg(outer.path()));
    let files = [fs::read(both).unwrap(), fs::read(outer).unwrap()];
    // SAFETY: they were just built from the tests' own source.
    files.map(|bytes| unsafe { Library::from_bytes(&Xpu::cpu().unwrap(), name, &bytes) }.unwrap())
}

fn run(library: &Library, signature: &str, input: &[u8], elements: usize, kind: Kind) -> Tensor {
    let mut out = Tensor::zeros([elements as i64], (kind, Device::Cpu));
    // SAFETY: each caller gives the signature and the sizes of its case.
    let kernel = unsafe { library.kernel(signature) }.unwrap();
    let launched = kernel.launch(&[(&Tensor::from_slice(input)).into(), (&mut out).into()]);
    launched.unwrap_or_else(|error| panic!("{error}"));
    out
}

#[test]
fn plain_kernels_give_the_same_in_both() {
    let images = images("launches");
    let input: Vec<i32> = (random::<u16>(960, 3).into_iter().map(i32::from)).collect();
    let input = [&[3], &input[1..]].concat();
    // Not `collectives`: with sub-groups of 32, the CPU driver broadcasts a wrong value.
    let cases = "local_memory shifts plain_atomics local_memory_in_a_loop";
    for case in cases.split_whitespace() {
        let signature = format!("{case}(input: In<u8, [m]>, output: InOut<i32, [n]>, queue)");
        let on = |image| {
            run(
                image,
                &signature,
                bytemuck::cast_slice(&input),
                8 * 960,
                Kind::Int,
            )
        };
        let [ours, theirs] = images
            .each_ref()
            .map(|image| support::values::<i32>(&on(image)));
        let mut pairs = ours.iter().zip(&theirs).enumerate();
        assert_eq!(pairs.find(|(_, (a, b))| a != b), None, "{case}");
    }
}

/// Runs the functions of `case` on each pair of `values`. Gives a line for each function that does not
/// `agree` on the bits of some result.
fn sweep<T: Pod + std::fmt::Debug>(
    case: &str,
    values: &[T],
    agree: impl Fn(u64, u64) -> bool,
) -> Vec<String> {
    static IMAGES: LazyLock<[Library; 2]> = LazyLock::new(|| images("built_ins"));
    let mut text = Tensor::zeros([8192], (Kind::Uint8, Device::Cpu));
    // SAFETY: the names are shorter.
    let names =
        unsafe { IMAGES[0].kernel(&format!("{case}_names(out: InOut<u8, [8192]>, queue)")) };
    names.unwrap().launch(&[(&mut text).into()]).unwrap();
    let text = String::from_utf8(support::values(&text)).unwrap();
    let names: Vec<_> = text.trim_end_matches('\0').lines().collect();

    let (length, count) = (values.len(), values.len().pow(2));
    let operands =
        |i: usize| [i % length, i / length, (i * 7 + i / length) % length].map(|k| values[k]);
    let input: Vec<T> = (0..3 * count)
        .map(|i| operands(i % count)[i / count])
        .collect();
    let (rows, bytes) = (names.len(), 3 * size_of::<T>());
    let signature =
        format!("{case}(x: In<u8, [{bytes} * n]>, y: InOut<f64, [{rows} * n]>, n: i32, queue)");
    let [ours, theirs] = IMAGES.each_ref().map(|image| {
        let out = run(
            image,
            &signature,
            bytemuck::cast_slice(&input),
            rows * count,
            Kind::Double,
        );
        support::values::<i64>(&out.view_dtype(Kind::Int64))
    });
    let difference = |(row, name): (usize, &&str)| {
        let results = |i: usize| [&ours, &theirs].map(|all| all[row * count + i] as u64);
        let i = (0..count).find(|&i| !agree(results(i)[0], results(i)[1]))?;
        let (bits, reals) = (results(i), results(i).map(f64::from_bits));
        Some(format!(
            "{case}: {name} of {:?}: {reals:?}, {bits:x?}",
            operands(i)
        ))
    };
    names.iter().enumerate().filter_map(difference).collect()
}

/// Within `error` of each other, or of `least` where they are smaller.
fn close(error: f64, least: f64) -> impl Fn(u64, u64) -> bool {
    move |ours, theirs| {
        let (a, b) = (f64::from_bits(ours), f64::from_bits(theirs));
        let is_near =
            error > 0.0 && a != b && b.is_finite() && (a - b).abs() <= error * b.abs().max(least);
        ours == theirs || (a.is_nan() && b.is_nan()) || is_near
    }
}

#[test]
fn every_built_in_of_reals_agrees() {
    let edges = [
        0.0,
        0.5,
        1.0,
        1.5,
        2.0,
        2.5,
        2.7,
        3.0,
        65520.0,
        1e-6,
        1e-40,
        3e38,
        f64::INFINITY,
    ];
    let others = random::<f64>(12, 4)
        .into_iter()
        .map(|x| 1e4_f64.powf(x - 0.5));
    let signed = edges.into_iter().chain(others).flat_map(|x| [x, -x]);
    let doubles: Vec<_> = signed.chain([f64::NAN]).collect();
    let singles: Vec<_> = doubles.iter().map(|&x| x as f32).collect();
    // OpenCL allows up to 16 units in the last place, and 8192 for half precision.
    let differences = [
        sweep(
            "real_f32",
            &singles,
            close(16.0 * f64::from(f32::EPSILON), f32::MIN_POSITIVE.into()),
        ),
        sweep(
            "real_f64",
            &doubles,
            close(16.0 * f64::EPSILON, f64::MIN_POSITIVE),
        ),
        sweep("exact_f32", &singles, close(0.0, 0.0)),
        sweep("exact_f64", &doubles, close(0.0, 0.0)),
        sweep("approximate_f32", &singles, close(1e-3, 0.0)),
    ];
    assert!(differences.concat().is_empty(), "{differences:#?}");
}

#[test]
fn every_built_in_of_integers_agrees() {
    let powers = [1, 7, 8, 15, 16, 24, 31, 32, 63].map(|bits| 1_u64 << bits);
    let edges = powers
        .into_iter()
        .flat_map(|x| [x - 2, x - 1, x, x + 1, !x]);
    let all: Vec<_> = edges
        .chain([u64::MAX])
        .chain(random::<u64>(12, 5))
        .collect();
    macro_rules! of {
        ($($ty:ident),*) => {[$({
            let values: Vec<_> = all.iter().map(|&x| x as $ty).collect();
            sweep(concat!("integer_", stringify!($ty)), &values, |a, b| a == b)
        }),*]};
    }
    let differences = of!(i8, u16, i32, u32, i64, u64);
    assert!(differences.concat().is_empty(), "{differences:#?}");
}

/// Builds a source for each step, from that form of `twin.cpp`.
fn twins(form: u32, steps: &[u32], targets: &str) -> Result<(), String> {
    let mut kernels = Kernels::new("twins");
    for (index, step) in steps.iter().enumerate() {
        let path = support::scratch(&format!("twin_{form}_{index}_{step}.cpp"));
        let text = format!("#define FORM {form}\n#define STEP {step}\n#define NAME f{index}\n");
        let more = ["", "#define MORE\n"][index];
        fs::write(&path, text + more + "#include \"twin.cpp\"\n").unwrap();
        kernels.file(path);
    }
    kernels
        .include(source("twin").parent().unwrap())
        .targets([targets]);
    let built = kernels.build_to(support::scratch(&format!("twins_{form}")));
    built.map(drop).map_err(|error| error.to_string())
}

#[test]
fn two_kernels_of_one_name_fail_the_build_unless_they_are_equal() {
    for form in [1, 2, 3] {
        let error = twins(form, &[1, 2], "spirv").unwrap_err();
        let parts = ["_0_1.cpp and ", "_1_2.cpp have two kernels of one name"];
        assert!(parts.iter().all(|part| error.contains(part)), "{error}");
    }
    twins(2, &[1, 1], "spirv").unwrap();
}

#[test]
fn a_kernel_or_a_function_that_one_image_lacks_fails_the_build() {
    for (form, targets, message) in [
        (4, "spirv,cpu", "ForGpus` is compiled for a GPU alone"),
        (5, "spirv", "`elsewhere(int)`, which no source defines"),
        (
            5,
            "cpu",
            "`elsewhere(int)`, which is defined for the host alone",
        ),
    ] {
        let error = twins(form, &[1], targets).unwrap_err();
        assert!(error.contains(message), "{error}");
    }
}
