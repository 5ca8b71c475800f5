//! The eight general families.

#[cfg(feature = "arange")]
mod arange;
#[cfg(feature = "concat")]
mod concat;
#[cfg(feature = "elementwise")]
mod elementwise;
#[cfg(any(
    feature = "indexing",
    feature = "reduce",
    feature = "scan",
    feature = "sort"
))]
mod folds;
#[cfg(feature = "random")]
mod random;
mod shared;

#[cfg(feature = "arange")]
pub use arange::*;
#[cfg(feature = "concat")]
pub use concat::*;
#[cfg(feature = "elementwise")]
pub use elementwise::*;
#[cfg(any(
    feature = "indexing",
    feature = "reduce",
    feature = "scan",
    feature = "sort"
))]
pub use folds::*;
#[cfg(feature = "random")]
pub use random::*;
pub use shared::{Custom, Input, Scalar};

#[cfg(feature = "aten")]
pub(crate) use shared::Failure;
