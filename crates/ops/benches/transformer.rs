//! The transformer kernels at the shapes of real models, each beside torch's own operator.
//!
//! Both sides run on one device and allocate their result. On a GPU, torch gets the same kind as our
//! kernel. On the CPU executor it gets f32, which is its fastest there, and the same threads.
//!
//! There torch computes `rms_norm` in several passes. python/benches/fused.py has the fused peer.

mod serving;
mod versus;

use criterion::Throughput;
use tch_xpu::tch::{Device, Kind, Tensor};
use tch_xpu::{Result, XpuKind, XpuTensor};
use tch_xpu_ops::{self as ops, Gguf, Packed, Pairs};
use versus::Versus;

/// What a rate counts.
#[derive(Clone, Copy)]
enum Work {
    /// The bytes of the inputs, and of this many results, each once.
    Memory {
        results: usize,
    },
    Flop(i64),
}

const STREAM: Work = Work::Memory { results: 1 };

struct Bench(Versus);

fn main() -> Result<()> {
    let mut bench = Bench(Versus::start()?);
    rows(&mut bench)?;
    products(&mut bench)?;
    attention(&mut bench)?;
    serving::fused(&mut bench)?;
    serving::paged(&mut bench)
}

/// Llama 3 8B has rows of 4096 and 14336, 32 heads of 128, and 128256 tokens.
fn rows(bench: &mut Bench) -> Result<()> {
    let norm = |x: &Tensor, weight: &Tensor| x.rms_norm([4096], Some(weight), 1e-5);
    for (name, kind) in [("rms_norm", Kind::Float), ("rms_norm_f16", Kind::Half)] {
        let inputs = bench.inputs([&[4096, 4096], &[4096]], kind)?;
        bench.compare(
            name,
            STREAM,
            inputs,
            |[x, w]| ops::rms_norm(x, w, 1e-5),
            |[x, w]| norm(x, w),
        );
    }
    bench.compare(
        "add_rms_norm",
        Work::Memory { results: 2 },
        bench.inputs([&[4096, 4096], &[4096, 4096], &[4096]], Kind::Half)?,
        |[x, residual, w]| Ok(ops::add_rms_norm(x, residual, w, 1e-5)?.0),
        |[x, residual, w]| norm(&(x + residual), w),
    );
    let inputs = bench.inputs([&[1024, 14336]; 2], Kind::Half)?;
    bench.compare(
        "silu_mul",
        STREAM,
        inputs,
        |[a, b]| ops::silu_mul(a, b),
        |[a, b]| a.silu() * b,
    );
    let inputs = bench.inputs([&[1024, 14336]], Kind::Half)?;
    bench.compare(
        "gelu",
        STREAM,
        inputs,
        |[x]| ops::gelu(x),
        |[x]| x.gelu("none"),
    );
    for (name, shape) in [
        ("softmax", [4096, 4096]),
        ("softmax_vocabulary", [32, 128256]),
    ] {
        let inputs = bench.inputs([&shape], Kind::Half)?;
        bench.compare(
            name,
            STREAM,
            inputs,
            |[x]| ops::softmax(x),
            |[x]| x.softmax(-1, None),
        );
    }

    // torch has no operator for this, so the baseline is the formula as model code writes it.
    let (tables, _) = bench.inputs([&[1024, 64]; 2], Kind::Float)?;
    let (ours, torch) = bench.inputs([&[1024, 32, 128]], Kind::Half)?;
    let [cos, sin] = [0, 1].map(|i| {
        tables[i]
            .repeat([1, 2])
            .unsqueeze(1)
            .to_kind(torch[0].kind())
    });
    bench.compare(
        "rope",
        STREAM,
        (ours, torch),
        |[x]| ops::rope(x, &tables[0], &tables[1], Pairs::Halves),
        |[x]| x * &cos + Tensor::cat(&[-x.narrow(2, 64, 64), x.narrow(2, 0, 64)], 2) * &sin,
    );
    Ok(())
}

fn products(bench: &mut Bench) -> Result<()> {
    for (name, kind) in [("gemm", Kind::Half), ("gemm_bf16", Kind::BFloat16)] {
        let (inputs, work) = (bench.inputs([&[1024, 1024]; 2], kind)?, Work::Flop(2 << 30));
        bench.compare(
            name,
            work,
            inputs,
            |[a, b]| ops::gemm(a, b),
            |[a, b]| a.mm(b),
        );
    }
    let linear = |[x, weight]: &[Tensor; 2]| x.linear(weight, None::<Tensor>);
    for (name, m, n, work) in [
        ("linear", 256, 4096, Work::Flop(2 * 256 * 4096 * 4096)),
        ("linear_row", 1, 14336, STREAM),
        ("linear_8_rows", 8, 4096, STREAM),
        ("linear_32_rows", 32, 4096, STREAM),
    ] {
        let inputs = bench.inputs([&[m, 4096], &[n, 4096]], Kind::Half)?;
        bench.compare(name, work, inputs, |[x, w]| ops::linear(x, w, None), linear);
    }

    // torch has no Q4_0, so the baseline is a weight of the same shape that is not quantised.
    let ([x, _], torch) = bench.inputs([&[1, 4096], &[14336, 4096]], Kind::Half)?;
    let scales = Tensor::full([14336, 128, 1], 0.01, (Kind::Half, Device::Cpu));
    let numbers = Tensor::randint(256, [14336, 128, 16], (Kind::Uint8, Device::Cpu));
    let blocks = Tensor::cat(&[scales.view_dtype(Kind::Uint8), numbers], 2).view([14336, -1]);
    let inputs = ([x, blocks.to_xpu(&bench.0.xpu)?], torch);
    bench.compare(
        "linear_q4_0",
        STREAM,
        inputs,
        |[x, w]| ops::linear_q4_0(x, w, None),
        linear,
    );
    let weight = Packed::from_gguf(&blocks.to_xpu(&bench.0.xpu)?, Gguf::Q4_0)?;
    for (name, m) in [("linear_packed_row", 1), ("linear_packed_32_rows", 32)] {
        let inputs = bench.inputs([&[m, 4096], &[14336, 4096]], Kind::Half)?;
        let work = Work::Flop(2 * m * 4096 * 14336);
        bench.compare(
            name,
            work,
            inputs,
            |[x, _]| ops::linear_packed(x, &weight, None),
            linear,
        );
    }
    Ok(())
}

fn attention(bench: &mut Bench) -> Result<()> {
    for (name, [heads, kv_heads, queries, keys, size], causal) in [
        ("attention", [8, 8, 1024, 1024, 128], false),
        ("attention_causal", [32, 8, 1024, 1024, 64], true),
        ("attention_decode", [32, 8, 1, 4096, 128], false),
    ] {
        let (q, kv) = ([1, heads, queries, size], [1, kv_heads, keys, size]);
        let flop = 4 * heads * queries * keys * size / if causal { 2 } else { 1 };
        bench.compare(
            name,
            if queries == 1 {
                STREAM
            } else {
                Work::Flop(flop)
            },
            bench.inputs([&q, &kv, &kv], Kind::Half)?,
            |[q, k, v]| ops::attention(q, k, v, causal, None),
            |[q, k, v]| {
                let (mask, grouped) = (None::<Tensor>, heads != kv_heads);
                Tensor::scaled_dot_product_attention(q, k, v, mask, 0.0, causal, None, grouped)
            },
        );
    }
    Ok(())
}

/// Ours, and torch's.
type Inputs<const N: usize> = ([Tensor; N], [Tensor; N]);

impl Bench {
    fn inputs<const N: usize>(&self, shapes: [&[i64]; N], kind: Kind) -> Result<Inputs<N>> {
        let on_gpu = self.0.xpu.kind() == XpuKind::Gpu;
        let mut inputs: Inputs<N> = (shapes.map(|_| Tensor::new()), shapes.map(|_| Tensor::new()));
        for (i, shape) in shapes.into_iter().enumerate() {
            inputs.0[i] = self.0.randn(shape, kind)?;
            inputs.1[i] = inputs.0[i].to_kind(if on_gpu { kind } else { Kind::Float });
        }
        Ok(inputs)
    }

    fn compare<const N: usize>(
        &mut self,
        name: &str,
        work: Work,
        inputs: Inputs<N>,
        ours: impl Fn(&[Tensor; N]) -> Result<Tensor>,
        torch: impl Fn(&[Tensor; N]) -> Tensor,
    ) {
        self.measure(name, "ours", work, &inputs.0, || ours(&inputs.0).unwrap());
        self.measure(name, "torch", work, &inputs.1, || torch(&inputs.1));
        self.0.record(name);
    }

    fn measure(
        &mut self,
        name: &str,
        side: &str,
        work: Work,
        inputs: &[Tensor],
        op: impl Fn() -> Tensor,
    ) {
        let bytes = |tensor: &Tensor| tensor.numel() * tensor.kind().elt_size_in_bytes();
        let (amount, unit, throughput): (u64, _, fn(u64) -> Throughput) = match work {
            Work::Flop(flop) => (flop as u64, "GFLOP/s", Throughput::Elements),
            Work::Memory { results } => {
                let moved = inputs.iter().map(bytes).sum::<usize>() + results * bytes(&op());
                (moved as u64, "GB/s", Throughput::BytesDecimal)
            }
        };
        if let Some(ns) = self.0.measure(name, side, Some(throughput(amount)), op) {
            println!("{name}/{side}: {:.1} {unit}", amount as f64 / ns);
        }
    }
}
