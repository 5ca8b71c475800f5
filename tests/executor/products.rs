//! `dpas` in every type, against sums of products in double precision.

use tch_xpu::{bf16, f16};

use crate::cases::{random, run_on};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Type {
    F32,
    F16,
    Bf16,
    Tf32,
    Signed(usize),
    Unsigned(usize),
}
use Type::*;

impl Type {
    fn bits(self) -> usize {
        match self {
            F32 | Tf32 => 32,
            F16 | Bf16 => 16,
            Signed(bits) | Unsigned(bits) => bits,
        }
    }

    fn random(self, words: usize, seed: u64) -> Vec<u32> {
        let reals = random::<f32>(2 * words, seed)
            .into_iter()
            .map(|x| 4.0 * x - 2.0);
        let narrow = |halves: Vec<u16>| bytemuck::pod_collect_to_vec(&halves);
        match self {
            F32 | Tf32 => reals.map(f32::to_bits).take(words).collect(),
            F16 => narrow(reals.map(|x| f16::from_f32(x).to_bits()).collect()),
            Bf16 => narrow(reals.map(|x| bf16::from_f32(x).to_bits()).collect()),
            Signed(32) => random::<i16>(words, seed)
                .into_iter()
                .map(|x| x as u32)
                .collect(),
            Signed(_) | Unsigned(_) => random(words, seed),
        }
    }

    /// The element number `index` of packed `words`.
    fn read(self, words: &[u32], index: usize) -> f64 {
        let (bits, first) = (self.bits(), index * self.bits());
        let raw = (u64::from(words[first / 32]) >> (first % 32)) % (1 << bits);
        match self {
            F32 => f32::from_bits(raw as u32).into(),
            Tf32 => f32::from_bits(raw as u32 >> 13 << 13).into(),
            F16 => f16::from_bits(raw as u16).into(),
            Bf16 => bf16::from_bits(raw as u16).into(),
            Signed(_) if raw >> (bits - 1) == 1 => raw as f64 - 2f64.powi(bits as i32),
            Signed(_) | Unsigned(_) => raw as f64,
        }
    }

    /// How far a sum may be from `exact`: float accumulation, and one rounding to this type.
    fn tolerance(self, exact: f64) -> f64 {
        match self {
            F32 | Tf32 => 1e-5,
            F16 => 1e-5 + exact.abs() / 2048.0,
            Bf16 => 1e-5 + exact.abs() / 256.0,
            Signed(_) | Unsigned(_) => 0.0,
        }
    }
}

fn check(source: &'static str, case: &str, [rows, columns]: [usize; 2], [sum, tb, ta]: [Type; 3]) {
    let (a, b, c) = (ta.random(256, 15), tb.random(256, 16), sum.random(256, 17));
    let got = run_on(source, case, &[&a[..], &b, &c].concat(), &[0u32; 256]);
    let depth = 8 * (32 / ta.bits().max(tb.bits())).min(8);
    // Each word of B holds successive rows of one column.
    let pack = 32 / tb.bits();
    let b_at = |k: usize, n: usize| tb.read(&b, (k / pack * columns + n) * pack + k % pack);
    for i in 0..rows * columns {
        let term = |k| ta.read(&a, i / columns * depth + k) * b_at(k, i % columns);
        let product: f64 = (0..depth).map(term).sum();
        for (at, exact) in [
            (i, sum.read(&c, i) + product),
            (rows * columns + i, product),
        ] {
            let got = sum.read(&got, at);
            let near = (got - exact).abs() <= sum.tolerance(exact);
            assert!(near, "{case}[{at}] is {got}, wanted {exact}");
        }
    }
}

#[test]
pub fn products_of_reals() {
    check("blocks", "dpas_f16", [8, 16], [F32, F16, F16]);
    check("blocks", "dpas_f16_3_rows", [3, 16], [F32, F16, F16]);
    check("blocks", "dpas_f16_f16", [8, 16], [F16, F16, F16]);
    check("blocks", "dpas_bf16", [8, 16], [F32, Bf16, Bf16]);
    check("blocks", "dpas_bf16_bf16", [1, 16], [Bf16, Bf16, Bf16]);
    check("blocks", "dpas_tf32", [8, 16], [F32, Tf32, Tf32]);
}

#[test]
fn products_of_integers() {
    for (case, rows, b, a) in [
        ("dpas_s8_u8", 8, Signed(8), Unsigned(8)),
        ("dpas_u4_s8", 5, Unsigned(4), Signed(8)),
        ("dpas_s4_s4", 8, Signed(4), Signed(4)),
        ("dpas_s2_u8", 8, Signed(2), Unsigned(8)),
        ("dpas_u8_s2", 8, Unsigned(8), Signed(2)),
        ("dpas_u2_u4", 8, Unsigned(2), Unsigned(4)),
    ] {
        check("blocks", case, [rows, 16], [Signed(32), b, a]);
    }
}

#[test]
pub fn products_of_eight_columns() {
    check("narrow", "dpas_f16_narrow", [8, 8], [F32, F16, F16]);
    check("narrow", "dpas_bf16_narrow", [4, 8], [F32, Bf16, Bf16]);
    check(
        "narrow",
        "dpas_u8_s4_narrow",
        [8, 8],
        [Signed(32), Unsigned(8), Signed(4)],
    );
    check("narrow", "dpasw_f16", [8, 8], [F32, F16, F16]);
}
