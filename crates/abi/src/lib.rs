//! Signatures, manifests, argument checks and GPU ids of tch-xpu kernel libraries.

pub mod gpu;
pub mod library;
