//! Ready-made kernels for `tch` tensors. Each function runs on the device of its inputs.
//!
//! Each family of kernels is a feature, and only those that are on are compiled.
//!
//! | Feature | Families |
//! |---|---|
//! | `transformer` (default) | `norm`, `rope`, `activation`, `gemm`, `attention`, `paged` |
//! | `general` | `elementwise`, `reduce`, `random`, `indexing`, `concat`, `scan`, `sort`, `arange` |
//! | `aten` | none: it lets those that are on serve torch's own operators |

// Each family uses only a part of what they share.
#![cfg_attr(
    not(all(feature = "general", feature = "transformer")),
    allow(dead_code, unused_imports, unused_macros)
)]

// The families. Each wraps the folder of its name under `kernels/`.
#[cfg(feature = "activation")]
mod activation;
#[cfg(feature = "arange")]
mod arange;
#[cfg(feature = "attention")]
mod attention;
#[cfg(feature = "concat")]
mod concat;
mod elementwise;
#[cfg(feature = "gemm")]
mod gemm;
#[cfg(feature = "indexing")]
mod indexing;
#[cfg(feature = "norm")]
mod norm;
#[cfg(feature = "paged")]
mod paged;
#[cfg(feature = "random")]
mod random;
#[cfg(feature = "reduce")]
mod reduce;
#[cfg(feature = "rope")]
mod rope;
#[cfg(feature = "scan")]
mod scan;
#[cfg(feature = "sort")]
mod sort;

// What they share.
#[cfg(feature = "aten")]
mod aten;
mod call;
mod custom;
mod family;
mod fold;
mod operand;
mod plan;
mod verdict;

#[cfg(feature = "aten")]
mod register;

#[cfg(feature = "activation")]
pub use activation::*;
#[cfg(feature = "arange")]
pub use arange::*;
#[cfg(feature = "attention")]
pub use attention::*;
#[cfg(feature = "concat")]
pub use concat::*;
#[cfg(feature = "elementwise")]
pub use elementwise::operators::*;
#[cfg(feature = "gemm")]
pub use gemm::*;
#[cfg(feature = "indexing")]
pub use indexing::*;
#[cfg(feature = "norm")]
pub use norm::*;
#[cfg(feature = "paged")]
pub use paged::*;
#[cfg(feature = "random")]
pub use random::*;
#[cfg(feature = "reduce")]
pub use reduce::*;
#[cfg(feature = "aten")]
pub use register::*;
#[cfg(feature = "rope")]
pub use rope::*;
#[cfg(feature = "scan")]
pub use scan::*;
#[cfg(feature = "sort")]
pub use sort::*;
pub use {custom::Custom, elementwise::input::Input, operand::scalar::Scalar};
