//! The C interface of a checked image: `fault.hpp` and `check_hooks.hpp` of the executor's runtime.

use std::ffi::c_int;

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

#[repr(C)]
pub struct RawOptions {
    pub allowed: u32,
    pub poison: u32,
}

#[repr(C)]
pub struct RawFault {
    pub kind: u32,
    pub tensor: i32,
    pub offset: i64,
    pub dimensions: u32,
    pub frame_count: u32,
    pub item: [u64; 3],
    pub group: [u64; 3],
    pub frames: [u64; 16],
    pub detail: [u8; 256],
}

impl Default for RawFault {
    fn default() -> Self {
        // SAFETY: every field is made of integers.
        unsafe { std::mem::zeroed() }
    }
}
