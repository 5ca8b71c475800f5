//! Compiles SYCL and ESIMD kernels for tch-xpu from a build script.
