//! The CPU executor beside a library that icpx alone builds of the same source.
//!
//! | Ratio | Ours | Baseline |
//! |---|---|---|
//! | `plain_shuffle`, `plain_tree`, `plain_tiles` | a kernel of `groups.cpp` | the same on Intel's OpenCL CPU runtime |
//! | `edit_to_result` | an edit of `scale.cpp`, built and launched | `icpx -fsycl -shared` of that file |
//! | `edit_to_result_groups` | the same of `groups.cpp`, which takes a third pass | the same |
//! | `edit_to_result_first` | the first edit of `scale.cpp`, which precompiles the headers | the same |

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use tch_xpu::tch::{Device, Kind, Tensor};
use tch_xpu::{Kernel, Library, Xpu};
use tch_xpu_build::Kernels;
use tch_xpu_build::toolchain::Compiler;
use tch_xpu_testing::bench::{Run, is_wanted, match_threads};
use tch_xpu_testing::succeed;

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const SCALE: &str = "scale(x: In<f32, [..n]>, y: Out<f32, [..n]>, n: i64, by: f32 = 2.0, queue)";

fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("benches/kernels/{name}.cpp"))
}

fn of_groups(name: &str) -> String {
    format!("{name}(x: In<f32, [n, n]>, y: Out<f32, [..count]>, n: i32, queue)")
}

fn by_icpx(source: &Path, library: &Path) -> Result {
    let mut icpx = Command::new(Compiler::find()?.path);
    icpx.args(["-fsycl", "-shared", "-fPIC", "-o"]);
    succeed(icpx.arg(library).arg(source));
    Ok(())
}

fn open(library: &Path, signature: &str) -> Result<Kernel> {
    // SAFETY: each signature here is that of its source.
    Ok(unsafe { Library::open(&Xpu::cpu()?, library)?.kernel(signature) }?)
}

fn main() -> Result {
    println!("device: {}, {} threads", Xpu::cpu()?, match_threads());
    let mut run = Run::start(env!("CARGO_TARGET_TMPDIR"));
    let folder = tempfile::tempdir()?;
    if is_wanted(&["plain_shuffle", "plain_tree", "plain_tiles"]) {
        groups(&mut run, folder.path())?;
    }
    if is_wanted(&["edit_to_result"]) {
        let mut ratios = edits(folder.path(), "scale", SCALE)?;
        run.record("edit_to_result_first", ratios.remove(0));
        run.record("edit_to_result", median(ratios));
        let ratios = edits(folder.path(), "groups", &of_groups("tiles"))?;
        run.record("edit_to_result_groups", median(ratios[1..].to_vec()));
    }
    Ok(())
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn groups(run: &mut Run, folder: &Path) -> Result {
    let libraries = ["executor", "opencl"].map(|side| (side, folder.join(side)));
    let mut kernels = Kernels::new("groups");
    kernels.file(source("groups")).targets(["cpu"]);
    kernels.build_to(&libraries[0].1)?;
    by_icpx(&source("groups"), &libraries[1].1)?;
    let [large, small] = [2048, 256].map(|n| Tensor::rand([n, n], (Kind::Float, Device::Cpu)));
    for (name, x, wanted) in [
        ("shuffle", &large, large.mv(&large.get(0))),
        ("tree", &large, large.sum_dim_intlist(1, false, None)),
        ("tiles", &small, small.mm(&small)),
    ] {
        let ratio = format!("plain_{name}");
        let mut group = run.criterion.benchmark_group(&ratio);
        group.sample_size(20).warm_up_time(Duration::from_secs(1));
        group.measurement_time(Duration::from_secs(2));
        for (side, library) in &libraries {
            let (kernel, mut y) = (open(library, &of_groups(name))?, wanted.zeros_like());
            let launch = |y: &mut Tensor| kernel.launch(&[x.into(), y.into()]);
            launch(&mut y)?;
            assert!(y.allclose(&wanted, 1e-4, 0.0, false), "{name} on {side}");
            group.bench_function(*side, |timer| timer.iter(|| launch(&mut y).unwrap()));
        }
        group.finish();
        let [ours, theirs] = ["executor", "opencl"].map(|side| format!("{ratio}/{side}"));
        run.ratio(&ratio, [&ours, &theirs], |[ours, theirs]| ours / theirs);
    }
    Ok(())
}

/// The ratio of each of six edits after a first build, in a new cache. Each changes the kernels' code.
fn edits(folder: &Path, name: &str, signature: &str) -> Result<Vec<f64>> {
    let (original, file) = (fs::read_to_string(source(name))?, folder.join("edited.cpp"));
    let x = Tensor::rand([256, 256], (Kind::Float, Device::Cpu));
    let mut ratios = Vec::new();
    for round in 0..7 {
        let edited = original.replace("* factor", &format!("* factor + {round}"));
        fs::write(&file, edited.replace("sum = 0", &format!("sum = {round}")))?;
        let mut kernels = Kernels::new(name);
        kernels.file(&file).targets(["cpu"]);
        kernels.env("TCH_XPU_CACHE", folder.join(format!("cache-{name}")));
        let mut y = x.zeros_like();
        let start = Instant::now();
        let built = kernels.build_to(folder.join(format!("{name}{round}.so")))?;
        open(&built.path, signature)?.launch(&[(&x).into(), (&mut y).into()])?;
        let ours = start.elapsed();
        by_icpx(&file, &folder.join("baseline.so"))?;
        let baseline = start.elapsed() - ours;
        let plain = if name == "scale" { &x * 2 } else { x.mm(&x) };
        assert!(y.allclose(&(plain + i64::from(round)), 1e-4, 0.0, false));
        println!("{name}.cpp, build {round}: {ours:.2?}; icpx: {baseline:.2?}");
        ratios.push(ours.div_duration_f64(baseline));
    }
    Ok(ratios.split_off(1))
}
