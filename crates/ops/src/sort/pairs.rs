//! Sorts rows of pairs. A pair is an `Int64` with 32 bits of a key above an index.

use std::ops::Range;

use tch_xpu::tch::{Kind, Tensor};
use tch_xpu::{Result, Xpu};

use super::LIB;

/// Up to here, comparing every pair with every other beats the tables of a radix sort.
const SHORT_ROW: i64 = 64;
/// A thread's least share of a row, beside which its table of 1 KiB is small.
const CHUNK: i64 = 1024;
/// About as many threads as a GPU holds.
const MOST_CHUNKS: i64 = 2048;

/// The first `length` pairs of each row of `pairs`, in the stable order of their `bits`. Those are
/// within one half of a pair, and there is at least one.
pub(super) fn sorted(xpu: &Xpu, pairs: Tensor, length: i64, bits: Range<u32>) -> Result<Tensor> {
    let (rows, pitch) = pairs.size2()?;
    let allocate = || xpu.empty([rows, length], Kind::Int64);
    if length <= SHORT_ROW {
        let (mut to, width) = (allocate()?, bits.end - bits.start);
        LIB.on(xpu)?
            .rank_pairs(&pairs, &mut to, bits.start, width)?;
        return Ok(to);
    }

    let kernels = LIB.on(xpu)?;
    let chunks = (length / CHUNK).min(MOST_CHUNKS);
    let counts = (chunks > 1).then(|| xpu.empty([rows, chunks + 1, 256], Kind::Int));
    let (mut counts, mut from, mut spare) = (counts.transpose()?, pairs, None);
    for shift in bits.clone().step_by(8) {
        let mut to = spare.map_or_else(allocate, Ok)?;
        kernels.radix_pass(&from, &mut to, counts.as_mut(), shift)?;
        spare = (shift != bits.start || pitch == length).then_some(from);
        from = to;
    }
    Ok(from)
}
