//! Structs that a dispatcher takes by reference.

use std::marker::PhantomData;

use tch_xpu_abi::layout::{digest_of, digest_with};

use super::Arg;

/// A C++ struct in Rust, from [`structs!`](crate::structs). A reference to one is an [`Arg`].
pub trait Struct: Field {}

/// A type that C++ has too.
///
/// # Safety
/// It must have C's layout, and `DIGEST` must be that of the scalars in it.
#[doc(hidden)]
pub unsafe trait Field: Copy {
    const DIGEST: u64;
    const DEFAULT: Self;
}

macro_rules! scalars {
    ($($ty:ident = $zero:expr),*) => {$(
        // SAFETY: signatures call it by the same name.
        unsafe impl Field for $ty {
            const DIGEST: u64 = digest_of(stringify!($ty));
            const DEFAULT: Self = $zero;
        }
    )*};
}

scalars!(
    i8 = 0,
    i16 = 0,
    i32 = 0,
    i64 = 0,
    u8 = 0,
    u16 = 0,
    u32 = 0,
    u64 = 0
);
scalars!(f32 = 0.0, f64 = 0.0, bool = false);

// SAFETY: an array has no gaps.
unsafe impl<T: Field, const N: usize> Field for [T; N] {
    const DIGEST: u64 = {
        let (mut sum, mut at) = (0, 0);
        while at < N {
            sum = digest_with(sum, at * size_of::<T>(), T::DIGEST);
            at += 1;
        }
        sum
    };
    const DEFAULT: Self = [T::DEFAULT; N];
}

/// A borrowed [`Struct`] of any type.
#[derive(Debug)]
pub struct StructRef<'a> {
    pub(super) address: usize,
    pub(super) layout: u64,
    pub(super) is_mut: bool,
    borrow: PhantomData<&'a mut ()>,
}

fn refer<'a, T: Struct>(pointer: *const T, is_mut: bool) -> Arg<'a> {
    Arg::Struct(StructRef {
        address: pointer.expose_provenance(),
        layout: T::DIGEST.wrapping_add(size_of::<T>() as u64),
        is_mut,
        borrow: PhantomData,
    })
}

impl<'a, T: Struct> From<&'a T> for Arg<'a> {
    fn from(value: &'a T) -> Self {
        refer(value, false)
    }
}

impl<'a, T: Struct> From<&'a mut T> for Arg<'a> {
    fn from(value: &'a mut T) -> Self {
        refer(std::ptr::from_mut(value).cast_const(), true)
    }
}
