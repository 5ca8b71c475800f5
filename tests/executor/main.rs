//! The CPU executor: each family of intrinsics against a scalar reference, and checked mode.
//!
//! The references are written from the ESIMD documentation and the vISA specification. Where there
//! is a GPU, the same cases run on it.

mod atomics;
mod blocks;
mod cases;
mod checked;
mod gpu_image;
mod hazards;
mod language;
mod launches;
mod lockstep;
mod memory;
mod numbers;
mod products;
mod refusals;
mod regions;
mod reports;
mod sub_groups;
mod waits;

use tch_xpu_testing as support;
