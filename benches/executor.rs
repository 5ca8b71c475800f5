//! The CPU executor's ratios, each to a baseline of the same run.
//!
//! | Ratio | Ours | Baseline |
//! |---|---|---|
//! | `executor_stream` | an ESIMD scale of 16M floats | ATen's `mul_out` |
//! | `executor_stream_10x`, `executor_plain_stream` | of 160M, and in plain SYCL | the same |
//! | `executor_product` | a `dpas` product of 1024³ halves | ATen's `mm_out` in f32 |
//! | `executor_first_run` | that product's cold build and first launch | its cold build for `bmg` |
//! | `checked_*` | a launch in checked mode | the same launch unchecked |
//! | `checked_plain_stream_peer` | that launch in checked mode | Intel's device AddressSanitizer |
//! | `checked_*_memory` | the memory that checked mode adds | the tensors' bytes |

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use tch_xpu::Xpu;
use tch_xpu::checked::Checks;
use tch_xpu::tch::{Device, Kind, Tensor};
use tch_xpu_build::Kernels;
use tch_xpu_build::toolchain::{Compiler, Ocloc};
use tch_xpu_testing::bench::{Run, is_wanted, match_threads};
use tch_xpu_testing::{build, memory, not_tested, succeed};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

tch_xpu::kernels! {
    unsafe library Scale {
        fn scale(x: In<f32, [n]>, y: Out<f32, [n]>, n: i64, factor: f32, queue) where n % 1024 == 0;
        fn plain_scale(x: In<f32, [n]>, y: Out<f32, [n]>, n: i64, factor: f32, queue);
    }

    unsafe library Product {
        fn product(a: In<f16, [n, n], align = 64>, b: In<f16, [n, n], align = 64>,
                   c: Out<f32, [n, n], align = 64>, n: i32, queue) where n % 256 == 0;
    }
}

fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("benches/kernels/{name}.cpp"))
}

fn builder(name: &str) -> Kernels {
    let mut kernels = Kernels::new(name);
    kernels.file(source(name)).targets(["cpu"]);
    kernels
}

fn randn(sizes: &[i64], kind: Kind) -> Tensor {
    Tensor::randn(sizes, (kind, Device::Cpu))
}

fn main() -> Result {
    let xpu = Xpu::cpu()?;
    println!("device: {xpu}, {} threads", match_threads());
    let mut run = Run::start(env!("CARGO_TARGET_TMPDIR"));
    stream(&mut run, &xpu, "stream", 1 << 24, Scale::scale)?;
    stream(&mut run, &xpu, "stream_10x", 10 << 24, Scale::scale)?;
    stream(&mut run, &xpu, "plain_stream", 1 << 24, Scale::plain_scale)?;
    sanitizer(&run, 1 << 24)?;
    product(&mut run, &xpu)?;
    first_run(&run, &xpu)
}

type Scaling = fn(&Scale, &Tensor, &mut Tensor, f32) -> tch_xpu::Result<()>;

fn stream(run: &mut Run, xpu: &Xpu, name: &str, n: i64, scale: Scaling) -> Result {
    let path = build("bench_scale", builder("scale").check(true));
    // SAFETY: the declaration above is that of this source.
    let open = |xpu: &Xpu| unsafe { Scale::open(xpu, &path) };
    let (plain, checked) = (open(xpu)?, open(&xpu.checked(Checks::default()))?);
    let (x, factor) = (randn(&[n], Kind::Float), Tensor::from(1.5f32));
    let mut y = x.zeros_like();
    scale(&plain, &x, &mut y, 1.5)?;
    assert!(y.equal(&(&x * 1.5)));

    let mut group = run.criterion.benchmark_group(name);
    group.sample_size(10).warm_up_time(Duration::from_secs(1));
    group.bench_function("aten", |b| b.iter(|| x.mul_out(&y, &factor)));
    group.bench_function("executor", |b| {
        b.iter(|| scale(&plain, &x, &mut y, 1.5).unwrap())
    });
    group.bench_function("checked", |b| {
        b.iter(|| scale(&checked, &x, &mut y, 1.5).unwrap())
    });
    group.finish();
    ratios(run, name);

    let (launched, growth) = memory::peak_growth(|| scale(&checked, &x, &mut y, 1.5))?;
    launched?;
    run.record(&format!("checked_{name}_memory"), growth / (8 * n) as f64);
    Ok(())
}

/// It finds stray accesses, but neither races nor elements that nothing wrote.
fn sanitizer(run: &Run, n: i64) -> Result {
    let Some(checked) = run.median_ns("plain_stream/checked") else {
        return Ok(());
    };
    let folder = tempfile::tempdir()?;
    let program = folder.path().join("sanitized");
    let mut icpx = Command::new(Compiler::find()?.path);
    icpx.args(["-fsycl", "-O2", "-Xarch_device", "-fsanitize=address", "-o"]);
    succeed(icpx.arg(&program).arg(source("sanitized")));
    let output = Command::new(program).arg(n.to_string()).output()?;
    let report = String::from_utf8(output.stderr)?;
    assert!(report.contains("out-of-bounds-access"), "{report}");
    let peer: f64 = String::from_utf8(output.stdout)?.parse()?;
    run.record("checked_plain_stream_peer", checked / peer);
    Ok(())
}

fn product(run: &mut Run, xpu: &Xpu) -> Result {
    let path = build("bench_product", builder("product").check(true));
    // SAFETY: the declaration above is that of this source.
    let open = |xpu: &Xpu| unsafe { Product::open(xpu, &path) };
    let (plain, checked) = (open(xpu)?, open(&xpu.checked(Checks::default()))?);
    let [a, b] = [(); 2].map(|()| randn(&[1024, 1024], Kind::Half));
    let [wide_a, wide_b] = [&a, &b].map(|half| half.to_kind(Kind::Float));
    let mut c = wide_a.zeros_like();
    plain.product(&a, &b, &mut c)?;
    assert!(c.allclose(&wide_a.mm(&wide_b), 1e-4, 1e-3, false));

    let mut group = run.criterion.benchmark_group("product");
    group.sample_size(10).warm_up_time(Duration::from_secs(1));
    group.bench_function("aten", |t| t.iter(|| wide_a.mm_out(&c, &wide_b)));
    group.bench_function("executor", |t| {
        t.iter(|| plain.product(&a, &b, &mut c).unwrap())
    });
    group.bench_function("checked", |t| {
        t.iter(|| checked.product(&a, &b, &mut c).unwrap())
    });
    group.finish();
    ratios(run, "product");
    Ok(())
}

fn ratios(run: &Run, group: &str) {
    let [aten, executor, checked] =
        ["aten", "executor", "checked"].map(|id| format!("{group}/{id}"));
    let quotient = |[ours, baseline]: [f64; 2]| ours / baseline;
    run.ratio(&format!("executor_{group}"), [&executor, &aten], quotient);
    run.ratio(&format!("checked_{group}"), [&checked, &executor], quotient);
}

/// Each side starts from an empty cache, so ours compiles the executor's runtime too. They take
/// turns, and are too slow for criterion's ten samples.
fn first_run(run: &Run, xpu: &Xpu) -> Result {
    if !is_wanted(&["executor_first_run"]) {
        return Ok(());
    }
    if Ocloc::find()?.is_none() {
        not_tested("executor_first_run needs ocloc for its baseline");
        return Ok(());
    }
    let (a, mut c) = (
        randn(&[256, 256], Kind::Half),
        randn(&[256, 256], Kind::Float),
    );
    let mut ratios = Vec::new();
    for round in 0..3 {
        let folder = tempfile::tempdir()?;
        let cold = |target: &str| {
            let mut kernels = builder("product");
            kernels.targets([target]).cpu(target == "cpu").grf(256);
            // Each round's library differs, so that none is found loaded.
            kernels.flag(format!("-Wl,-soname,round{round}"));
            kernels.env("TCH_XPU_CACHE", folder.path().join(target));
            kernels.build_to(folder.path().join(format!("{target}.so")))
        };
        let start = Instant::now();
        // SAFETY: the declaration above is that of this source.
        unsafe { Product::open(xpu, cold("cpu")?.path) }?.product(&a, &a, &mut c)?;
        let ours = start.elapsed();
        cold("bmg")?;
        let baseline = start.elapsed() - ours;
        println!("first run: {ours:.1?}; build for bmg: {baseline:.1?}");
        ratios.push(ours.div_duration_f64(baseline));
    }
    ratios.sort_by(f64::total_cmp);
    run.record("executor_first_run", ratios[1]);
    Ok(())
}
