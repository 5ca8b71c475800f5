//! The families reduce, scan, sort and indexing, on the device that `Xpu::auto` gives.

mod cases;
mod custom;
mod indexing;
mod reduce;
mod refusals;
mod scan;
mod sort;
#[path = "../support/mod.rs"]
mod support;
