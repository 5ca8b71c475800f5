//! Between tch's tensors and the shim's.

use cxx::Exception;
use tch::Tensor;
use tch_xpu_abi::signature::DType;

use crate::device::Placement;
use crate::launch::{TensorFlags, TensorInfo};
use crate::sys::torch;

#[inline]
pub fn borrow(tensor: &Tensor) -> &torch::Tensor {
    // SAFETY: tch's pointer is a live `at::Tensor*` for as long as its `Tensor` is.
    unsafe { &*tensor.as_ptr().cast() }
}

/// # Safety
/// The shim must have made it with `new at::Tensor`, which is what tch deletes.
pub unsafe fn own(made: Result<*mut torch::Tensor, Exception>) -> Result<Tensor, Exception> {
    // SAFETY: the caller's condition.
    made.map(|made| unsafe { Tensor::from_ptr(made.cast()) })
}

/// Describes a tensor. Use the sizes before anything can reshape it through another handle.
#[inline(always)]
pub fn describe(tensor: &Tensor, writes: bool) -> TensorInfo<'_> {
    let facts = torch::describe(borrow(tensor), writes);
    let list = |start| match facts.rank {
        0 => &[][..],
        // SAFETY: the tensor owns these `rank` numbers, and is borrowed for as long as they are.
        rank => unsafe { std::slice::from_raw_parts(start, rank) },
    };
    TensorInfo {
        address: facts.address,
        sizes: list(facts.sizes),
        strides: list(facts.strides),
        dtype: dtype(facts.scalar_type),
        placement: placement(facts.device_type, facts.device_index),
        flags: TensorFlags::from_bits_retain(facts.flags),
    }
}

/// What is unusual about a tensor as an input. tch tells some of it only by a panic.
pub fn flags_of(tensor: &Tensor) -> TensorFlags {
    describe(tensor, false).flags
}

/// PyTorch stores these numbers in its files, so they never change.
#[inline]
fn dtype(scalar_type: i8) -> Result<DType, &'static str> {
    Ok(match scalar_type {
        0 => DType::U8,
        1 => DType::I8,
        2 => DType::I16,
        3 => DType::I32,
        4 => DType::I64,
        5 => DType::F16,
        6 => DType::F32,
        7 => DType::F64,
        9 => DType::C64,
        10 => DType::C128,
        11 => DType::Bool,
        15 => DType::BF16,
        23 => DType::F8E5M2,
        24 => DType::F8E4M3,
        27 => DType::U16,
        28 => DType::U32,
        29 => DType::U64,
        12..=14 | 16 | 17 => return Err("a quantized dtype"),
        _ => return Err("a dtype that signatures lack"),
    })
}

/// The inverse of [`dtype`].
pub fn scalar_type(of: DType) -> i8 {
    let found = (0..i8::MAX).find(|&number| dtype(number) == Ok(of));
    found.expect("each dtype is one of PyTorch's")
}

#[inline]
fn placement(device_type: i8, index: i8) -> Placement {
    match device_type {
        0 => Placement::Cpu,
        12 => Placement::Xpu(index.try_into().unwrap_or_default()),
        1 => Placement::Other("cuda"),
        9 => Placement::Other("meta"),
        _ => Placement::Other("another type of device"),
    }
}
