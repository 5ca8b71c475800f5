//! The families elementwise, concat, random and arange, each beside torch's operator on the same
//! device. Both sides allocate their result from torch's allocator, and wait for it.
//!
//! | Ratio | Ours and torch's |
//! |---|---|
//! | `add` | the sum of two tensors of 16M `f32` |
//! | `add_out` | the same into an existing tensor, so without the cost of fresh pages |
//! | `add_tenth`, `add_out_tenth` | those two at 1.6M |
//! | `add_growth`, `add_out_growth` | our time for each element at 16M, to that at 1.6M |
//! | `…_growth_torch` | the same of torch, which shows what caches and the allocator do to it |
//! | `add_f16`, `add_bias`, `add_transposed` | of halves; of a row to 4096²; of a transposed 4096² |
//! | `add_small` | of 256 elements: the cost of a call |
//! | `exp`, `cat`, `randn`, `arange` | 16M `f32` results |

#[path = "../../../benches/support/mod.rs"]
mod support;

use std::time::Duration;

use tch_xpu::tch::{Device, Kind, Tensor};
use tch_xpu::{Result, Xpu, XpuTensor};
use tch_xpu_ops as ops;

const SIDE: i64 = 4096;
const LARGE: i64 = SIDE * SIDE;

struct Bench {
    run: support::Run,
    xpu: Xpu,
}

impl Bench {
    fn randn(&self, shape: &[i64], kind: Kind) -> Result<Tensor> {
        Tensor::randn(shape, (kind, Device::Cpu)).to_xpu(&self.xpu)
    }

    fn ratio(&mut self, name: &str, ours: impl Fn() -> Result<Tensor>, torch: impl Fn() -> Tensor) {
        let mut group = self.run.criterion.benchmark_group(name);
        group
            .sample_size(10)
            .sampling_mode(criterion::SamplingMode::Flat)
            .warm_up_time(Duration::from_millis(300))
            .measurement_time(Duration::from_secs(2));
        let sides: [(&str, &dyn Fn() -> Tensor); 2] =
            [("ours", &|| ours().unwrap()), ("torch", &torch)];
        for (side, call) in sides {
            group.bench_function(side, |bencher| {
                bencher.iter(|| (call(), self.xpu.synchronize().unwrap()));
            });
        }
        group.finish();
        let cases = [&*format!("{name}/ours"), &*format!("{name}/torch")];
        self.run.ratio(name, cases, |[ours, torch]| ours / torch);
    }

    fn add(&mut self, name: &str, a: &Tensor, b: &Tensor) -> Result<()> {
        assert!(ops::add(a, b)?.equal(&(a + b)), "{name} is wrong");
        self.ratio(name, || ops::add(a, b), || a + b);
        Ok(())
    }

    fn add_out(&mut self, name: &str, a: &Tensor, b: &Tensor) {
        let (out, plus) = (a.zeros_like(), ops::Op::Add { alpha: 1.into() });
        let ours = || {
            let mut out = out.shallow_clone();
            plus.apply_out(&mut out, &[a.into(), b.into()])?;
            Ok(out)
        };
        self.ratio(name, ours, || a.add_out(&out, b));
    }

    fn growth(&self, name: &str) {
        for (ending, side) in [("", "ours"), ("_torch", "torch")] {
            let cases = [&*format!("{name}/{side}"), &*format!("{name}_tenth/{side}")];
            let ratio = format!("{name}_growth{ending}");
            self.run
                .ratio(&ratio, cases, |[large, tenth]| large / tenth / 10.0);
        }
    }
}

fn main() -> Result<()> {
    let xpu = Xpu::auto()?;
    println!("device: {xpu}, {} threads", support::match_threads());
    let mut bench = Bench {
        run: support::Run::start(),
        xpu: xpu.clone(),
    };

    let (a, b) = (
        bench.randn(&[SIDE, SIDE], Kind::Float)?,
        bench.randn(&[SIDE, SIDE], Kind::Float)?,
    );
    let [c, d] = [&a, &b].map(|x| x.view(-1).narrow(0, 0, LARGE / 10));
    bench.add("add", &a, &b)?;
    bench.add("add_tenth", &c, &d)?;
    bench.growth("add");
    bench.add_out("add_out", &a, &b);
    bench.add_out("add_out_tenth", &c, &d);
    bench.growth("add_out");
    bench.add("add_f16", &a.to_kind(Kind::Half), &b.to_kind(Kind::Half))?;
    bench.add("add_bias", &a, &b.get(0))?;
    bench.add("add_transposed", &a, &b.tr())?;
    bench.add("add_small", &c.narrow(0, 0, 256), &d.narrow(0, 0, 256))?;

    bench.ratio("exp", || ops::exp(&a), || a.exp());
    let halves = [&a, &b].map(|x| x.view([2 * SIDE, SIDE / 2]).narrow(0, 0, SIDE));
    bench.ratio("cat", || ops::cat(&halves, 1), || Tensor::cat(&halves, 1));
    let options = (Kind::Float, &xpu);
    bench.ratio(
        "randn",
        || ops::randn([SIDE, SIDE], options),
        || a.randn_like(),
    );
    // tch can name no XPU device, so only the CPU has a baseline.
    if xpu.placement() == tch_xpu::Placement::Cpu {
        let torch = || Tensor::arange(LARGE, (Kind::Float, Device::Cpu));
        bench.ratio("arange", || ops::arange(LARGE, options), torch);
    } else {
        eprintln!("arange: no ratio, since tch cannot run torch's on {xpu}");
    }
    Ok(())
}
