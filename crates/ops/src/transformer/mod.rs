//! The kernels of a transformer.
