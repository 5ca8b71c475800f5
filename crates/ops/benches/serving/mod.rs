//! The fused forms and the paged cache. Where torch has no operator, it runs what model code would.

use tch_xpu::tch::{Device, Kind, Tensor};
use tch_xpu::{Result, XpuTensor};
use tch_xpu_ops::{self as ops, PagedOptions, Sequences};

use crate::{Bench, STREAM, Work};

/// The results are written over the inputs.
const IN_PLACE: Work = Work::Memory { results: 2 };

pub fn fused(bench: &mut Bench) -> Result<()> {
    let xpu = bench.0.xpu.clone();
    bench.compare(
        "layer_norm",
        STREAM,
        bench.inputs([&[4096, 4096], &[4096], &[4096]], Kind::Half)?,
        |[x, w, b]| ops::layer_norm(x, Some(w), Some(b), 1e-5),
        |[x, w, b]| x.layer_norm([4096], Some(w), Some(b), 1e-5, false),
    );
    bench.compare(
        "ada_layer_norm",
        STREAM,
        bench.inputs([&[1, 4096, 3072], &[1, 3072], &[1, 3072]], Kind::Half)?,
        |[x, scale, shift]| ops::ada_layer_norm(x, scale, shift, 1e-6),
        // With one image, that is a plain layer norm.
        |[x, scale, shift]| {
            x.layer_norm(
                [3072],
                Some(scale.get(0) + 1),
                Some(shift.get(0)),
                1e-6,
                false,
            )
        },
    );
    bench.compare(
        "fused_add_rms_norm",
        IN_PLACE,
        bench.inputs([&[4096, 4096], &[4096, 4096], &[4096]], Kind::Half)?,
        |[x, residual, w]| {
            let mut x = x.shallow_clone();
            ops::fused_add_rms_norm(&mut x, &mut residual.shallow_clone(), w, 1e-5).map(|()| x)
        },
        |[x, residual, w]| {
            residual
                .shallow_clone()
                .g_add_(x)
                .rms_norm([4096], Some(w), 1e-5)
        },
    );
    bench.compare(
        "silu_and_mul",
        STREAM,
        bench.inputs([&[1024, 2 * 14336]], Kind::Half)?,
        |[x]| {
            let mut out = xpu.empty([1024, 14336], Kind::Half)?;
            ops::silu_and_mul(&mut out, x).map(|()| out)
        },
        |[x]| {
            x.narrow(1, 0, 14336)
                .silu()
                .g_mul_(&x.narrow(1, 14336, 14336))
        },
    );

    let positions = Tensor::arange(1024, (Kind::Int64, Device::Cpu)).to_xpu(&xpu)?;
    let mut inputs = bench.inputs([&[1024, 32, 128], &[1024, 64]], Kind::Half)?;
    for angles in [&mut inputs.0[1], &mut inputs.1[1]] {
        *angles = Tensor::cat(&[angles.cos(), angles.sin()], 1);
    }
    bench.compare(
        "rotary_embedding",
        STREAM,
        inputs,
        |[x, cache]| {
            let mut x = x.shallow_clone();
            ops::rotary_embedding(&positions, &mut x, None, 128, cache, true).map(|()| x)
        },
        |[x, cache]| {
            let (x, angles) = (
                x.chunk(2, 2),
                cache.index_select(0, &positions).unsqueeze(1).chunk(2, 2),
            );
            let (cos, sin) = (&angles[0], &angles[1]);
            Tensor::cat(&[&x[0] * cos - &x[1] * sin, &x[1] * cos + &x[0] * sin], 2)
        },
    );
    Ok(())
}

/// torch gets the keys and the values in order, and so need not gather its blocks.
pub fn paged(bench: &mut Bench) -> Result<()> {
    let xpu = bench.0.xpu.clone();
    let ints = |numbers: &[i64]| Tensor::from_slice(numbers).to_kind(Kind::Int).to_xpu(&xpu);
    for (name, queries, keys, stored) in [
        ("paged_prefill", 1024, 1024, Kind::Half),
        ("paged_prefill_fp8", 1024, 1024, Kind::Float8e4m3fn),
        ("paged_decode", 1, 4096, Kind::Half),
        ("paged_decode_fp8", 1, 4096, Kind::Float8e4m3fn),
    ] {
        let cache = [keys / 16, 16, 8, 128];
        let (mut ours, torch) = bench.inputs([&[queries, 32, 128], &cache, &cache], Kind::Half)?;
        ours[1..].iter_mut().for_each(|it| *it = it.to_kind(stored));
        let torch = torch.map(|it| it.flatten(0, -3).transpose(0, 1).unsqueeze(0).contiguous());
        let sequences = Sequences {
            block_table: &ints(&Vec::from_iter(0..keys / 16))?.view([1, -1]),
            query_starts: &ints(&[0, queries])?,
            lengths: &ints(&[keys])?,
        };
        bench.compare(
            name,
            if queries == 1 {
                STREAM
            } else {
                Work::Flop(2 * 32 * queries * keys * 128)
            },
            (ours, torch),
            |[q, k, v]| ops::paged_attention(q, k, v, sequences, PagedOptions::default()),
            |[q, k, v]| {
                Tensor::scaled_dot_product_attention(
                    q,
                    k,
                    v,
                    None::<Tensor>,
                    0.0,
                    queries > 1,
                    None,
                    true,
                )
            },
        );
    }

    let slots = Tensor::randperm(4096, (Kind::Int64, Device::Cpu)).to_xpu(&xpu)?;
    let (new, cache) = (&[4096, 8, 128], &[256, 16, 8, 128]);
    bench.compare(
        "reshape_and_cache_flash",
        Work::Memory { results: 0 },
        bench.inputs([new, new, cache, cache], Kind::Half)?,
        |[k, v, keys, values]| {
            let [mut keys, mut values] = [keys, values].map(Tensor::shallow_clone);
            ops::reshape_and_cache_flash(k, v, &mut keys, &mut values, &slots, None).map(|()| keys)
        },
        |[k, v, keys, values]| {
            drop(values.flatten(0, 1).index_copy_(0, &slots, v));
            keys.flatten(0, 1).index_copy_(0, &slots, k)
        },
    );
    Ok(())
}
