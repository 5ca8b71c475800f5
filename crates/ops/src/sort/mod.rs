//! The sort family. Every sort is stable, in both directions, and NaN is the greatest value.

#[cfg(feature = "aten")]
pub(crate) mod aten;
pub(crate) mod lines;
mod pairs;

use tch_xpu::tch::Tensor;
use tch_xpu::{Error, Result};

use crate::custom::Custom;
use crate::family::family;
use crate::operand::strided::Strided;
use crate::plan::shared::{KeyPlan, KeyTraits, ResultPlan};
use lines::Lines;

family!("sort": keys, radix_pass, rank_pairs, read_out);

/// The elements in order along `dim`, and their indices. Equal elements keep their order, the two
/// zeros are equal, and NaN is the greatest.
pub fn sort(x: &Tensor, dim: i64, descending: bool) -> Result<(Tensor, Tensor)> {
    let lines = by_value("sort", Strided::differentiable("sort", x)?, dim, descending)?;
    first("sort", &lines, lines.length())
}

/// [`sort`], which is stable whatever is asked.
pub fn sort_stable(
    x: &Tensor,
    _stable: bool,
    dim: i64,
    descending: bool,
) -> Result<(Tensor, Tensor)> {
    sort(x, dim, descending)
}

/// The indices of [`sort`].
pub fn argsort(x: &Tensor, dim: i64, descending: bool) -> Result<Tensor> {
    let lines = by_value("argsort", Strided::of("argsort", x)?, dim, descending)?;
    Ok(lines.take(lines.length(), false)?.1)
}

/// [`argsort`], which is stable whatever is asked.
pub fn argsort_stable(x: &Tensor, _stable: bool, dim: i64, descending: bool) -> Result<Tensor> {
    argsort(x, dim, descending)
}

/// The `k` largest or smallest elements along `dim`, and their indices: the beginning of [`sort`].
/// So they are sorted whatever is asked, and of equal elements the first are taken.
pub fn topk(
    x: &Tensor,
    k: i64,
    dim: i64,
    largest: bool,
    _sorted: bool,
) -> Result<(Tensor, Tensor)> {
    let x = Strided::differentiable("topk", x)?;
    first("topk", &by_value("topk", x, dim, largest)?, k)
}

impl Custom {
    /// [`sort`] by the keys of a `TCH_XPU_SORT` of `<tch_xpu/ops/sort.hpp>`.
    pub fn sort(&self, x: &Tensor, dim: i64, descending: bool) -> Result<(Tensor, Tensor)> {
        let lines = self.lines(x, dim, descending)?;
        first(self.name(), &lines, lines.length())
    }

    /// [`topk`] by the keys of a `TCH_XPU_SORT` of `<tch_xpu/ops/sort.hpp>`.
    pub fn topk(&self, x: &Tensor, k: i64, dim: i64, largest: bool) -> Result<(Tensor, Tensor)> {
        first(self.name(), &self.lines(x, dim, largest)?, k)
    }

    fn lines(&self, x: &Tensor, dim: i64, descending: bool) -> Result<Lines<'_>> {
        let (op, keys) = (self.name(), self.kernel("sort")?);
        Lines::new(op, keys, self.operand(x)?, dim, descending, 0)
    }
}

fn by_value(op: &str, x: Strided, dim: i64, descending: bool) -> Result<Lines<'_>> {
    Lines::new(op, &LIB.on(&x.xpu()?)?.keys, x, dim, descending, 0)
}

fn first(op: &str, lines: &Lines<'_>, k: i64) -> Result<(Tensor, Tensor)> {
    let length = lines.length();
    if !(0..=length).contains(&k) {
        return Err(Error::invalid(
            op,
            format!("wanted k from 0 to {length}, found {k}"),
        ));
    }
    let (values, indices) = lines.take(k, true)?;
    Ok((values.expect("they were asked for"), indices))
}

/// Sorts the indices below `size` along `dim`. It gives pairs, of an index above its earlier
/// position, with a stride for each dim of `index`, which has elements.
#[cfg(feature = "indexing")]
pub(crate) fn sorted_indices(
    op: &str,
    index: &Strided,
    dim: usize,
    size: i64,
) -> Result<(Tensor, Vec<i64>)> {
    let (bits, most) = ((size - 1).max(1).ilog2() + 1, 1_i64 << 32);
    if size > most {
        let message = format!("wanted at most {most} elements along the dim, found {size}");
        return Err(Error::invalid(op, message));
    }
    let keys = &LIB.on(&index.xpu()?)?.keys;
    let lines = Lines::new(op, keys, index.clone(), dim as i64, false, bits)?;
    Ok((lines.sorted()?, lines.pair_strides(lines.length())))
}
