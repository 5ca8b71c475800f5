//! The families reduce, scan, sort and indexing.
//!
//! No kernel here has a barrier, or waits for another work-group. Each algorithm is a chain of
//! passes with scratch tensors between them, planned on the host from sizes and strides alone. So a
//! result is the same every time.

#[cfg(any(feature = "reduce", feature = "scan"))]
mod cut;
#[cfg(feature = "reduce")]
mod dims;
#[cfg(any(feature = "reduce", feature = "scan"))]
mod fold;
#[cfg(feature = "indexing")]
mod indexing;
#[cfg(feature = "reduce")]
mod reduce;
#[cfg(feature = "reduce")]
mod reductions;
#[cfg(feature = "scan")]
mod scan;
#[cfg(feature = "sort")]
mod sort;

#[cfg(feature = "indexing")]
pub use indexing::*;
#[cfg(feature = "scan")]
pub use scan::*;
#[cfg(feature = "sort")]
pub use sort::*;
#[cfg(feature = "reduce")]
pub use {dims::Dims, reductions::*};

use super::shared::Strided;

/// `x` with one dim of size 1 if it has none, which is how torch takes a 0-d tensor along a dim.
#[cfg(any(feature = "scan", feature = "sort"))]
fn with_a_dim(mut x: Strided) -> Strided {
    if x.sizes.is_empty() {
        (x.sizes, x.strides) = (vec![1], vec![1]);
    }
    x
}

/// `a / b`, rounded up, for numbers that are not negative.
fn div_ceil(a: i64, b: i64) -> i64 {
    a / b + i64::from(a % b != 0)
}
