//! Runs two ESIMD kernels on f16 tch tensors, and compares them with torch in float64.

use std::error::Error;
use std::process::ExitCode;
use std::time::Instant;

use tch_xpu::tch::{self, Device, Kind, Tensor};
use tch_xpu::{Xpu, XpuKind, XpuTensor};

tch_xpu::kernels! {
    unsafe library Demo {
        fn rms_norm(x: In<f16, [..rows, cols]>, w: In<f16, [cols]>, y: Out<f16, [..rows, cols]>,
                    rows: i32, cols: i32, eps: f32, queue)
            where cols % 32 == 0;

        fn matmul(a: In<f16, [m, k]>, b: In<f16, [k, n]>, c: Out<f16, [m, n]>,
                  m: i32, n: i32, k: i32, queue)
            where m % 8 == 0, n % 16 == 0, k % 16 == 0;
    }
}

/// Rounding a result to f16 costs up to 2^-11 of it; this allows twice that.
const TOLERANCE: f64 = 1.0 / 1024.0;

fn main() -> ExitCode {
    run().map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn run() -> Result<(), Box<dyn Error>> {
    let xpu = Xpu::auto()?;
    let demo = Demo::load(&xpu)?;
    println!("device: {xpu}");
    tch::manual_seed(0);

    let (x, w, eps) = (random(&[512, 4096]), random(&[4096]), 1e-6);
    let mean_square = exact(&x).square().mean_dim(-1, true, Kind::Double);
    let expected = exact(&x) / (mean_square + f64::from(eps)).sqrt() * exact(&w);
    let (x, w) = (x.to_xpu(&xpu)?, w.to_xpu(&xpu)?);
    report(&xpu, "rms_norm 512 x 4096", &expected, |y| {
        demo.rms_norm(&x, &w, y, eps)
    })?;

    let (a, b) = (random(&[256, 512]), random(&[512, 384]));
    let expected = exact(&a).matmul(&exact(&b));
    let (a, b) = (a.to_xpu(&xpu)?, b.to_xpu(&xpu)?);
    report(&xpu, "matmul 256 x 512 x 384", &expected, |c| {
        demo.matmul(&a, &b, c)
    })?;

    let targets = demo.library().targets().iter().map(String::as_str);
    let gpus: Vec<_> = targets.filter(|target| *target != "cpu").collect();
    match xpu.kind() {
        XpuKind::Gpu => println!("compiled for: {}", gpus.join(", ")),
        _ => println!("also compiled for, but not run on: {}", gpus.join(", ")),
    }
    Ok(())
}

/// Launches a kernel, and prints its error relative to the largest expected value, and its time.
fn report(
    xpu: &Xpu,
    name: &str,
    expected: &Tensor,
    launch: impl Fn(&mut Tensor) -> tch_xpu::Result<()>,
) -> Result<(), Box<dyn Error>> {
    const RUNS: u32 = 10;
    let mut output = xpu.full(expected.size(), f64::NAN, Kind::Half)?;
    launch(&mut output)?;
    let error = ((exact(&output) - expected).abs().max() / expected.abs().max()).double_value(&[]);

    let start = Instant::now();
    (0..RUNS).try_for_each(|_| launch(&mut output))?;
    xpu.synchronize()?;
    let ms = (start.elapsed() / RUNS).as_secs_f64() * 1e3;

    println!("{name:<24} error against torch {error:.1e}   time {ms:.3} ms");
    if error <= TOLERANCE {
        Ok(())
    } else {
        Err(format!("{name} is wrong").into())
    }
}

fn random(shape: &[i64]) -> Tensor {
    Tensor::randn(shape, (Kind::Half, Device::Cpu))
}

fn exact(tensor: &Tensor) -> Tensor {
    tensor.to(Device::Cpu).to_kind(Kind::Double)
}
