//! What the general families share.
//!
//! A tensor of any kind and strides reaches a kernel as the bytes that it spans ([`Strided`]), so
//! the launch's checks and checked mode see its real extent. Its geometry travels in a `repr(C)`
//! plan, which the dispatcher reads on the host and hands to its kernels by value.

mod custom;
mod input;
mod kinds;
mod layout;
mod map;
mod scalar;
mod shapes;
mod strided;
mod verdict;

pub use custom::Custom;
pub use input::Input;
pub use scalar::Scalar;

pub(crate) use input::{Term, common_device, common_kind, common_shape};
pub(crate) use kinds::{Code, can_cast, check_kind, is_float, promote, widest};
pub(crate) use layout::{Layout, Walk};
pub(crate) use map::{MAX_INPUTS, Map, MapPlan, Target, converted, copy_into};
pub(crate) use scalar::{Number, Parameters, parameters};
pub(crate) use shapes::{broadcast, contiguous_strides, wrap_dim};
pub(crate) use strided::Strided;
pub(crate) use verdict::{Failure, Verdict};

/// The argument for a dispatcher's plan: its address, which is good for as long as the borrow.
pub(crate) fn plan_arg<Plan>(plan: &Plan) -> tch_xpu::Arg<'_> {
    (std::ptr::from_ref(plan).expose_provenance() as u64).into()
}
