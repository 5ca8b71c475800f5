//! The C interface of a checked image: `fault.hpp` and `check/hooks.hpp` of the executor's runtime.

use std::ffi::c_int;

pub use tch_xpu_abi::fault::{RawChoice, RawFault, RawFinding, RawOptions};

use tch_xpu_abi::signature::{MAX_PARAMS, MAX_STRIDES};

pub type Begin = unsafe extern "C" fn(*const RawTensor, usize, RawOptions) -> c_int;
pub type End = unsafe extern "C" fn(*mut RawFault);
pub type Stride = unsafe extern "C" fn(*const RawStrides);
pub type Plan = unsafe extern "C" fn(*mut RawPlan);

#[repr(C)]
pub struct RawPlan {
    pub choice: RawChoice,
    pub movable: u64,
    pub must_not_wait: u64,
    pub places: [usize; MAX_PARAMS],
    pub findings: *const RawFinding,
    pub finding_count: usize,
    pub groups: u64,
    pub groups_run: u64,
}

/// Each size with its stride. All are 0 for a contiguous tensor.
#[derive(Clone, Copy, Default, PartialEq)]
#[repr(C)]
pub struct RawStrides {
    pub dims: [[i64; 2]; MAX_STRIDES],
}

#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Direction {
    In,
    Out,
    InOut,
    Scratch,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct RawTensor {
    pub address: usize,
    pub bytes: usize,
    pub element_bytes: u32,
    pub direction: Direction,
}
