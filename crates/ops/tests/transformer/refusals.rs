//! What the functions cannot take is an error that names the limit.

use tch_xpu::tch::{self, Kind, Tensor};
use tch_xpu_ops::{self as ops, Pairs};

use crate::support::*;

fn ones(shape: &[i64]) -> Tensor {
    filled(shape, 1.0, Kind::Half)
}

#[test]
fn kinds() {
    let (doubles, floats) = (
        filled(&[4, 4], 1.0, Kind::Double),
        filled(&[4, 4], 1.0, Kind::Float),
    );
    refused(
        ops::gelu(&doubles),
        "`gelu`, argument `x`: wanted dtype f32 or f16 or bf16, found f64",
    );
    refused(
        ops::gemm(&floats, &floats),
        "wanted dtype f16 or bf16, found f32",
    );
    refused(ops::linear(&ones(&[4, 4]), &floats, None), "Half and Float");
    refused(ops::rms_norm(&floats, &ones(&[4]), 1e-6), "`weight`");
}

#[test]
fn shapes() {
    let x = ones(&[4, 6]);
    refused(ops::rms_norm(&x, &ones(&[5]), 1e-6), "cols = 6, found [5]");
    refused(
        ops::add_rms_norm(&x.view([2, 2, 6]), &x, &ones(&[6]), 1e-6),
        "[2, 2, 6] and [4, 6]",
    );
    refused(ops::silu_mul(&x, &ones(&[6, 4])), "[4, 6] and [6, 4]");
    refused(
        ops::gemm(&x, &ones(&[7, 4])),
        "wanted [m, k] and [k, n], found [4, 6] and [7, 4]",
    );
    refused(
        ops::linear(&x, &ones(&[4, 7]), None),
        "found [4, 6] and [4, 7]",
    );
    refused(ops::linear(&x, &ones(&[3, 6]), Some(&ones(&[4]))), "`bias`");
    refused(
        ops::linear_q4_0(&x, &filled(&[1, 18], 0.0, Kind::Uint8), None),
        "multiple of 32",
    );
    let table = filled(&[1, 3], 1.0, Kind::Float);
    refused(
        ops::rope(&ones(&[1, 2, 7]), &table, &table, Pairs::Halves),
        "2 * pairs",
    );
}

#[test]
fn layouts() {
    let x = ones(&[4, 6]);
    refused(ops::softmax(&x.tr()), "wanted strides [x_pitch, 1]");
    refused(ops::gemm(&x.tr(), &x), "gemm: wanted a contiguous tensor");
    refused(ops::gelu(&Tensor::new()), "undefined");
    let csr = Tensor::eye(4, tch::kind::FLOAT_CPU).to_sparse_csr(None);
    refused(ops::gemm(&csr, &csr), "sparse");
}

#[test]
fn attention_limits() {
    let attend =
        |q: &[i64], k: &[i64], causal| ops::attention(&ones(q), &ones(k), &ones(k), causal, None);
    refused(
        attend(&[1, 2, 3, 96], &[1, 2, 3, 96], false),
        "a head size of 64 or 128",
    );
    refused(
        attend(&[2, 3, 64], &[2, 3, 64], false),
        "[batch, heads, length, size]",
    );
    refused(
        attend(&[2, 2, 3, 64], &[1, 2, 3, 64], false),
        "one batch size",
    );
    refused(
        attend(&[1, 3, 3, 64], &[1, 2, 3, 64], false),
        "a multiple of k's",
    );
    refused(
        attend(&[1, 2, 3, 64], &[1, 2, 0, 64], false),
        "at least one key",
    );
    // torch's `is_causal` and a cache would mean different masks.
    for queries in [1, 2, 4] {
        refused(
            attend(&[1, 2, queries, 64], &[1, 2, 3, 64], true),
            &format!("found {queries} and 3: call `attention_over_cache`"),
        );
    }
    let (q, cache) = (ones(&[1, 2, 4, 64]), ones(&[1, 2, 3, 64]));
    refused(
        ops::attention_over_cache(&q, &cache, &cache, None),
        "no more queries than keys",
    );

    let x = ones(&[1, 1, 64, 64]);
    for scale in [0.0, -1.0, f64::NAN] {
        refused(ops::attention(&x, &x, &x, false, Some(scale)), "a scale");
    }
    refused(
        ops::attention(&x, &x.transpose(2, 3), &x, false, None),
        "k_row_stride, 1] over",
    );
    let odd = ones(&[1, 1, 64, 80]).narrow(3, 0, 64);
    refused(
        ops::attention(&x, &x, &odd, false, None),
        "wanted v_row_stride % 32 == 0, found v_row_stride = 80",
    );
}

#[test]
fn a_gradient_is_never_lost_in_silence() {
    let (x, weight) = (ones(&[2, 4]), ones(&[3, 4]).set_requires_grad(true));
    refused(ops::linear(&x, &weight, None), "no_grad");
    assert_all(
        &tch::no_grad(|| ops::linear(&x, &weight, None)).unwrap(),
        &[2, 3],
        4.0,
    );
}
