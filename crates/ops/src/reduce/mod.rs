//! The reduce family.
//!
//! Floats accumulate in `f32`, in short chains that are then combined pairwise, and integers in
//! `i64`. Results are contiguous.

#[cfg(feature = "aten")]
pub(crate) mod aten;
mod dims;
mod reducing;

use tch_xpu::tch::{Kind, Tensor};
use tch_xpu::{Error, Result};

use crate::family::family;
use crate::operand::kinds::{check_kind, is_float};
use crate::operand::scalar::Scalar;
use crate::operand::strided::Strided;
use crate::plan::shared::{FoldPlan, FoldTraits};
pub use dims::Dims;
use reducing::Reducing;

family!("reduce": reduce);

const EVERY_DIM: Option<i64> = None;

tch_xpu::structs!(pub(crate) "kernels/reduce/reduce.cpp": Reduction;);

impl Reduction {
    fn run(self, of: &Reducing<'_>, parameter: f32, kind: Kind) -> Result<Tensor> {
        let kernel = &LIB.on(&of.x.xpu()?)?.reduce;
        of.run(kernel, self as u32, parameter, kind)
    }

    fn arithmetic(self, of: &Reducing<'_>, kind: Option<Kind>) -> Result<Tensor> {
        let keeps_kind = is_float(of.x.kind) || self == Self::Mean;
        let default = if keeps_kind { of.x.kind } else { Kind::Int64 };
        match (self, check_kind(of.op, kind.unwrap_or(default))?) {
            (Self::Mean, kind) => self.run(of, 0.0, require_float(of.op, kind)?),
            (Self::Sum, Kind::Bool) => Self::Any.run(of, 0.0, Kind::Bool),
            (_, Kind::Bool) => Self::All.run(of, 0.0, Kind::Bool),
            (_, kind) => self.run(of, 0.0, kind),
        }
    }

    fn spread(
        self,
        op: &str,
        x: &Tensor,
        dims: impl Dims,
        less: f64,
        keep: bool,
    ) -> Result<Tensor> {
        let of = tracked(op, x, dims, keep)?;
        let count = of.count() as f64;
        let factor = if count == 0.0 {
            f64::NAN
        } else {
            count / (count - less).max(0.0)
        };
        self.run(&of, factor as f32, require_float(op, of.x.kind)?)
    }

    fn extreme(self, of: &Reducing<'_>) -> Result<Tensor> {
        if of.count() == 0 {
            let sizes = &of.x.sizes;
            let message = format!("wanted elements in the dims to reduce, found sizes {sizes:?}");
            return Err(Error::invalid(of.op, message));
        }
        let is_index = matches!(self, Self::Argmax | Self::Argmin);
        if is_index && of.x.kind == Kind::Bool {
            return Err(Error::invalid(of.op, "wanted a kind of number, found Bool"));
        }
        self.run(of, 0.0, if is_index { Kind::Int64 } else { of.x.kind })
    }

    fn truth(self, op: &str, x: &Tensor, dims: impl Dims, keepdim: bool) -> Result<Tensor> {
        let of = Reducing::exactly(op, Strided::of(op, x)?, dims.listed(), keepdim)?;
        let kind = if of.x.kind == Kind::Uint8 {
            Kind::Uint8
        } else {
            Kind::Bool
        };
        self.run(&of, 0.0, kind)
    }
}

fn tracked<'a>(op: &'a str, x: &Tensor, dims: impl Dims, keepdim: bool) -> Result<Reducing<'a>> {
    Reducing::new(op, Strided::differentiable(op, x)?, dims, keepdim)
}

fn require_float(op: &str, kind: Kind) -> Result<Kind> {
    let refusal = || Error::invalid(op, format!("wanted a kind of float, found {kind:?}"));
    is_float(kind).then_some(kind).ok_or_else(refusal)
}

/// The sum of all elements, converted to `kind` first. By default integers and bools give `Int64`.
pub fn sum(x: &Tensor, kind: impl Into<Option<Kind>>) -> Result<Tensor> {
    sum_dim_intlist(x, EVERY_DIM, false, kind)
}

/// [`sum`] over `dims`. An empty list is all of them.
pub fn sum_dim_intlist(
    x: &Tensor,
    dims: impl Dims,
    keepdim: bool,
    kind: impl Into<Option<Kind>>,
) -> Result<Tensor> {
    Reduction::Sum.arithmetic(&tracked("sum", x, dims, keepdim)?, kind.into())
}

/// The mean of all elements, or NaN of none. Integers need a `kind` that is a float.
pub fn mean(x: &Tensor, kind: impl Into<Option<Kind>>) -> Result<Tensor> {
    mean_dim(x, EVERY_DIM, false, kind)
}

/// [`mean`] over `dims`. An empty list is all of them.
pub fn mean_dim(
    x: &Tensor,
    dims: impl Dims,
    keepdim: bool,
    kind: impl Into<Option<Kind>>,
) -> Result<Tensor> {
    Reduction::Mean.arithmetic(&tracked("mean", x, dims, keepdim)?, kind.into())
}

/// The product of all elements, with kinds as for [`sum`].
pub fn prod(x: &Tensor, kind: impl Into<Option<Kind>>) -> Result<Tensor> {
    Reduction::Prod.arithmetic(&tracked("prod", x, EVERY_DIM, false)?, kind.into())
}

/// [`prod`] over `dim`.
pub fn prod_dim_int(
    x: &Tensor,
    dim: i64,
    keepdim: bool,
    kind: impl Into<Option<Kind>>,
) -> Result<Tensor> {
    Reduction::Prod.arithmetic(&tracked("prod", x, dim, keepdim)?, kind.into())
}

macro_rules! spreads {
    ($($which:ident, $what:literal: $all:ident, $dim:ident, $correction:ident;)*) => {$(
        #[doc = concat!("The ", $what, " of all elements, which must be floats. It is `unbiased` ")]
        /// if it divides by one less than their number.
        pub fn $all(x: &Tensor, unbiased: bool) -> Result<Tensor> {
            $dim(x, EVERY_DIM, unbiased, false)
        }

        #[doc = concat!("The ", $what, " over `dims`. An empty list is all of them.")]
        pub fn $dim(x: &Tensor, dims: impl Dims, unbiased: bool, keepdim: bool) -> Result<Tensor> {
            $correction(x, dims, unbiased, keepdim)
        }

        #[doc = concat!("The ", $what, " over `dims`, dividing by `correction` less than the ")]
        /// number of elements, and by no less than 0.
        pub fn $correction(
            x: &Tensor,
            dims: impl Dims,
            correction: impl Into<Scalar>,
            keepdim: bool,
        ) -> Result<Tensor> {
            Reduction::$which.spread(stringify!($all), x, dims, correction.into().to_f64(), keepdim)
        }
    )*};
}

spreads! {
    Var, "variance": var, var_dim, var_correction;
    Std, "standard deviation": std, std_dim, std_correction;
}

macro_rules! extremes {
    ($($value:ident, $index:ident, $what:literal: $all:ident, $dims:ident, $arg:ident;)*) => {$(
        #[doc = concat!("The ", $what, " element, or NaN if there is one. No elements are an error.")]
        pub fn $all(x: &Tensor) -> Result<Tensor> {
            Reduction::$value.extreme(&tracked(stringify!($all), x, EVERY_DIM, false)?)
        }

        #[doc = concat!("[`", stringify!($all), "`] over `dims`. An empty list is all of them.")]
        pub fn $dims(x: &Tensor, dims: impl Dims, keepdim: bool) -> Result<Tensor> {
            Reduction::$value.extreme(&tracked(stringify!($dims), x, dims, keepdim)?)
        }

        #[doc = concat!("The index along `dim` of the first NaN, or else of the first ", $what)]
        /// element. With no `dim` it is the index in the flattened tensor.
        pub fn $arg(x: &Tensor, dim: impl Into<Option<i64>>, keepdim: bool) -> Result<Tensor> {
            let op = stringify!($arg);
            Reduction::$index.extreme(&Reducing::new(op, Strided::of(op, x)?, dim.into(), keepdim)?)
        }
    )*};
}

extremes! {
    Max, Argmax, "greatest": max, amax, argmax;
    Min, Argmin, "least": min, amin, argmin;
}

macro_rules! truths {
    ($($which:ident, $what:literal: $all:ident, $dim:ident, $dims:ident;)*) => {$(
        #[doc = concat!("Whether ", $what, " element is other than zero.")]
        /// As in torch, `Uint8` gives `Uint8`, and every other kind `Bool`.
        pub fn $all(x: &Tensor) -> Result<Tensor> {
            $dims(x, EVERY_DIM, false)
        }

        #[doc = concat!("[`", stringify!($all), "`] over `dim`.")]
        pub fn $dim(x: &Tensor, dim: i64, keepdim: bool) -> Result<Tensor> {
            $dims(x, dim, keepdim)
        }

        #[doc = concat!("[`", stringify!($all), "`] over `dims`. An empty list is none of them.")]
        pub fn $dims(x: &Tensor, dims: impl Dims, keepdim: bool) -> Result<Tensor> {
            Reduction::$which.truth(stringify!($all), x, dims, keepdim)
        }
    )*};
}

truths! {
    Any, "any": any, any_dim, any_dims;
    All, "every": all, all_dim, all_dims;
}
