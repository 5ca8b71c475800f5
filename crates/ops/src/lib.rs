//! Ready-made kernels for `tch` tensors. Each function runs on the device of its inputs.
//!
//! Each family of kernels is a feature, and only those that are on are compiled.
//!
//! | Feature | Families |
//! |---|---|
//! | `transformer` (default) | `norm`, `rope`, `activation`, `gemm`, `attention` |
//! | `general` | `elementwise`, `reduce`, `random`, `indexing`, `concat`, `scan`, `sort`, `arange` |
//! | `aten` | none: it lets those that are on serve torch's own operators |

// Each family uses only a part of what they share.
#![cfg_attr(
    not(all(feature = "general", feature = "transformer")),
    allow(dead_code, unused_imports, unused_macros)
)]

#[cfg(feature = "aten")]
mod aten;
mod autograd;
mod family;
mod general;
mod probe;
mod transformer;

#[cfg(feature = "aten")]
pub use aten::*;
pub use general::*;
pub use transformer::*;
