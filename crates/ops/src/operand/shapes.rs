//! Dimensions and broadcasting.

use tch_xpu::{Error, Result};

/// The position of `dim`, which counts from the end if negative. A 0-d tensor takes -1 and 0.
pub(crate) fn wrap_dim(op: &str, dim: i64, rank: usize) -> Result<usize> {
    let rank = rank.max(1) as i64;
    if (-rank..rank).contains(&dim) {
        return Ok(dim.rem_euclid(rank) as usize);
    }
    let message = format!("wanted a dim from {} to {}, found {dim}", -rank, rank - 1);
    Err(Error::invalid(op, message))
}

/// The shape that `a` and `b` broadcast to.
pub(crate) fn broadcast(op: &str, a: &[i64], b: &[i64]) -> Result<Vec<i64>> {
    let (long, short) = if a.len() < b.len() { (b, a) } else { (a, b) };
    let mut shape = long.to_vec();
    for (size, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if *size == 1 {
            *size = other;
        } else if other != 1 && other != *size {
            let message = format!("wanted shapes that broadcast, found {a:?} and {b:?}");
            return Err(Error::invalid(op, message));
        }
    }
    Ok(shape)
}

/// The strides of a row-major tensor.
pub(crate) fn contiguous_strides(sizes: &[i64]) -> Vec<i64> {
    let mut strides = vec![1_i64; sizes.len()];
    for dim in (1..sizes.len()).rev() {
        strides[dim - 1] = strides[dim].saturating_mul(sizes[dim].max(1));
    }
    strides
}

/// The number of elements. A shape with a 0 may have other sizes whose product overflows.
pub(crate) fn numel(sizes: &[i64]) -> i64 {
    sizes.iter().fold(1, |all, &size| size.saturating_mul(all))
}

/// The dims of `shape` from the outermost to the innermost in memory, as operands with these
/// strides have them. Earlier operands decide, and a broadcast dim says nothing. It is torch's order
/// also where they disagree or overlap, since what uses a result may count on its strides.
pub(crate) fn memory_order(shape: &[i64], operands: &[Vec<i64>]) -> Vec<usize> {
    let is_outside = |a: usize, b: usize| {
        let pairs = operands.iter().map(|strides| (strides[a], strides[b]));
        let mut pairs = pairs.filter(|&(of_a, of_b)| of_a != 0 && of_b != 0);
        // Of two dims with one stride, the longer one goes outside.
        let decisive = pairs.find(|&(of_a, of_b)| of_a != of_b || shape[a] > shape[b]);
        decisive.map(|(of_a, of_b)| of_a >= of_b)
    };
    // This is no total order, so the standard sorts do not apply. It starts at the innermost dim.
    let mut order: Vec<usize> = (0..shape.len()).collect();
    for next in (0..order.len()).rev() {
        let mut moving = next;
        for later in next + 1..order.len() {
            match is_outside(order[later], order[moving]) {
                Some(true) => order.swap(later, std::mem::replace(&mut moving, later)),
                Some(false) => break,
                None => {}
            }
        }
    }
    order
}

/// The strides of a tensor with no gaps, whose dims lie in this [`memory_order`].
pub(crate) fn strides_in_order(shape: &[i64], order: &[usize]) -> Vec<i64> {
    let sizes: Vec<i64> = order.iter().map(|&dim| shape[dim]).collect();
    let mut strides = vec![0; shape.len()];
    for (&dim, stride) in order.iter().zip(contiguous_strides(&sizes)) {
        strides[dim] = stride;
    }
    strides
}

/// `a / b`, rounded up, for numbers that are not negative.
pub(crate) fn div_ceil(a: i64, b: i64) -> i64 {
    a / b + i64::from(a % b != 0)
}
