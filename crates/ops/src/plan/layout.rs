//! From sizes and strides to the walks that kernels take.

use std::cmp::Reverse;

use super::shared::{MAX_DIMS, Walk};
use crate::operand::shapes::numel;

/// A walk's indices, and its range rounded up to whole work-groups, stay below 2^31.
const MAX_COUNT: i64 = 1 << 30;

#[derive(Clone, Copy, Debug)]
struct Dim<const N: usize> {
    size: i64,
    strides: [i64; N],
}

/// One shape with the strides of `N` operands, in as few dims as can be, the innermost first.
#[derive(Clone, Debug)]
pub(crate) struct Layout<const N: usize> {
    dims: Vec<Dim<N>>,
}

impl<const N: usize> Layout<N> {
    /// Visits the elements in row-major order.
    pub(crate) fn new(sizes: &[i64], strides: [&[i64]; N]) -> Self {
        Self::in_order(sizes, strides, 0..sizes.len())
    }

    /// Visits the elements in the order in which the first operand has them in memory.
    pub(crate) fn any_order(sizes: &[i64], strides: [&[i64]; N]) -> Self {
        let mut order: Vec<usize> = (0..sizes.len()).collect();
        order.sort_by_key(|&dim| Reverse(strides[0][dim]));
        Self::in_order(sizes, strides, order.into_iter())
    }

    fn in_order(
        sizes: &[i64],
        strides: [&[i64]; N],
        order: impl DoubleEndedIterator<Item = usize>,
    ) -> Self {
        let mut dims: Vec<Dim<N>> = Vec::new();
        let count = numel(sizes);
        for dim in order.rev().filter(|&dim| count != 0 && sizes[dim] != 1) {
            let (size, strides) = (sizes[dim], strides.map(|strides| strides[dim]));
            match dims.last_mut() {
                Some(inner) if inner.strides.map(|s| s.wrapping_mul(inner.size)) == strides => {
                    inner.size *= size;
                }
                _ => dims.push(Dim { size, strides }),
            }
        }
        if dims.is_empty() {
            dims.push(Dim {
                size: count,
                strides: [0; N],
            });
        }
        Self { dims }
    }

    /// Walks that visit its elements in order, whatever its rank and size. None is empty.
    pub(crate) fn pieces(&self) -> Vec<Walk<N>> {
        let mut pieces = Vec::new();
        split(&self.dims, 0, [0; N], &mut pieces);
        pieces
    }
}

fn count<const N: usize>(dims: &[Dim<N>]) -> i64 {
    dims.iter().map(|dim| dim.size).product()
}

/// Cuts along the outermost dim.
fn split<const N: usize>(dims: &[Dim<N>], first: i64, origins: [i64; N], to: &mut Vec<Walk<N>>) {
    let (outer, inner) = dims.split_last().expect("a layout has a dim");
    let slice = count(inner);
    let fits = dims.len() <= MAX_DIMS && slice <= MAX_COUNT;
    let step = if fits { MAX_COUNT / slice } else { 1 };
    for start in (0..outer.size).step_by(step as usize) {
        let first = first + start * slice;
        let origins = std::array::from_fn(|k| origins[k] + start * outer.strides[k]);
        if fits {
            let size = step.min(outer.size - start);
            let dims = inner.iter().copied().chain([Dim { size, ..*outer }]);
            to.push(Walk::over(&dims.collect::<Vec<_>>(), first, origins));
        } else {
            split(inner, first, origins, to);
        }
    }
}

impl<const N: usize> Walk<N> {
    fn over(dims: &[Dim<N>], first: i64, origins: [i64; N]) -> Self {
        use std::array::from_fn;
        Self {
            first,
            count: count(dims) as u32,
            rank: dims.len() as u32,
            origins,
            sizes: from_fn(|d| dims.get(d).map_or(1, |dim| dim.size as u32)),
            strides: from_fn(|k| from_fn(|d| dims.get(d).map_or(0, |dim| dim.strides[k]))),
        }
    }

    /// Over one element, for a plan that only asks the dispatcher a question.
    pub(crate) fn single() -> Self {
        let strides = [0; N];
        Self::over(&[Dim { size: 1, strides }], 0, [0; N])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::operand::shapes::contiguous_strides;

    #[test]
    fn pieces_cover_a_huge_layout_in_order() {
        let sizes = [3, 5, (1 << 29) + 1];
        let dense = contiguous_strides(&sizes);
        for other in [[0, 1, 0], [1, 0, 0], [0, 0, 0]] {
            let layout = Layout::new(&sizes, [&dense[..], &other]);
            let mut next = 0;
            for piece in layout.pieces() {
                let index = [next / dense[0], next / dense[1] % 5];
                let origin = index[0] * other[0] + index[1] * other[1];
                assert_eq!((piece.first, piece.origins), (next, [next, origin]));
                assert_eq!(piece.count, piece.sizes.iter().product::<u32>());
                assert!((1..=MAX_COUNT).contains(&piece.count.into()));
                next += i64::from(piece.count);
            }
            assert_eq!(next, numel(&sizes));
        }
    }
}
