//! The transformer kernels against float64, on whichever device `Xpu::auto` gives.

mod attention;
mod fused;
mod gradients;
mod graphs;
mod packed;
mod paged;
mod products;
mod refusals;
mod rows;
mod support;
