//! The C interface of a checked image: `fault.hpp` and `check_hooks.hpp` of the executor's runtime.

use std::ffi::c_int;

pub use tch_xpu_abi::fault::{RawFault, RawOptions};

pub type Begin = unsafe extern "C" fn(*const RawTensor, usize, RawOptions) -> c_int;
pub type End = unsafe extern "C" fn(*mut RawFault);
pub type Stride = unsafe extern "C" fn(*const RawStrides);

/// Each size with its stride. All are 0 for a contiguous tensor.
#[derive(Default, PartialEq)]
#[repr(C)]
pub struct RawStrides {
    pub dims: [[i64; 2]; tch_xpu_abi::signature::MAX_STRIDES],
}

#[repr(C)]
pub struct RawTensor {
    pub address: usize,
    pub bytes: usize,
    pub element_bytes: u32,
    pub direction: u32,
}
