//! The transformer kernels against float64, on whichever device `Xpu::auto` gives.

mod attention;
mod gradients;
mod graphs;
mod products;
mod refusals;
mod rows;
mod support;
