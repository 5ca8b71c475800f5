//! Our binary operators beside ATen's, and numbers to try them with.

use tch_xpu::tch::{self, TchError, Tensor};
use tch_xpu::{Result, XpuKind};
use tch_xpu_ops::{self as ops, Scalar};

use crate::support::{with_scalar, xpu};

pub type Theirs = Result<Tensor, TchError>;

/// A length that takes both kernels: ESIMD for whole tiles, and plain SYCL for the rest.
pub const TILES_AND_REST: i64 = 2048 + 67;

/// An operator's forms, each as ours and as ATen's.
#[derive(Clone, Copy)]
pub struct Binary {
    pub name: &'static str,
    pub new: New<Tensor>,
    pub in_place: InPlace<Tensor>,
    pub scalar: New<Scalar>,
    pub scalar_in_place: InPlace<Scalar>,
}

type New<T> = (fn(&Tensor, &T) -> Result<Tensor>, fn(&Tensor, &T) -> Theirs);
type InPlace<T> = (
    fn(&mut Tensor, &T) -> Result<()>,
    fn(&mut Tensor, &T) -> Theirs,
);

impl std::fmt::Debug for Binary {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name)
    }
}

impl Binary {
    /// A GPU's plain division may be off by 2.5 ulp. All else is exact.
    pub fn ulps(self) -> f64 {
        let is_inexact = self.name == "div" && xpu().kind() == XpuKind::Gpu;
        if is_inexact { 3.0 } else { 0.0 }
    }
}

macro_rules! binaries {
    ($($a:ident $b:ident $c:ident $d:ident, $e:ident $f:ident $g:ident $h:ident;)*) => {[$(Binary {
        name: stringify!($a),
        new: (ops::$a, Tensor::$e),
        in_place: (ops::$b, Tensor::$f),
        scalar: (|x, n| ops::$c(x, *n), |x, n| with_scalar(|| x.$g(for_tch(*n)))),
        scalar_in_place: (|x, n| ops::$d(x, *n), |x, n| with_scalar(|| x.$h(for_tch(*n)))),
    }),*]};
}

pub static BINARIES: [Binary; 10] = binaries! {
    add add_ add_scalar add_scalar_, f_add f_add_ f_add_scalar f_add_scalar_;
    sub sub_ sub_scalar sub_scalar_, f_sub f_sub_ f_sub_scalar f_sub_scalar_;
    mul mul_ mul_scalar mul_scalar_, f_mul f_mul_ f_mul_scalar f_mul_scalar_;
    div div_ div_scalar div_scalar_, f_div f_div_ f_div_scalar f_div_scalar_;
    eq_tensor eq_tensor_ eq eq_, f_eq_tensor f_eq_tensor_ f_eq f_eq_;
    ne_tensor ne_tensor_ ne ne_, f_ne_tensor f_ne_tensor_ f_ne f_ne_;
    lt_tensor lt_tensor_ lt lt_, f_lt_tensor f_lt_tensor_ f_lt f_lt_;
    le_tensor le_tensor_ le le_, f_le_tensor f_le_tensor_ f_le f_le_;
    gt_tensor gt_tensor_ gt gt_, f_gt_tensor f_gt_tensor_ f_gt f_gt_;
    ge_tensor ge_tensor_ ge ge_, f_ge_tensor f_ge_tensor_ f_ge f_ge_;
};

/// tch has no scalar of bool.
pub fn for_tch(number: Scalar) -> tch::Scalar {
    match number {
        Scalar::Int(value) => value.into(),
        Scalar::Float(value) => value.into(),
        Scalar::Bool(_) => unreachable!(),
    }
}

pub fn numbers() -> Vec<Scalar> {
    let integers = [
        0,
        1,
        -1,
        3,
        255,
        257,
        -300,
        2049,
        1 << 31,
        i64::MIN,
        i64::MAX,
    ];
    let reals = [
        0.0,
        2.0,
        0.1,
        -2.5,
        7e4,
        1e-9,
        1e39,
        f64::NAN,
        f64::NEG_INFINITY,
    ];
    let integers = integers.map(Scalar::Int).into_iter();
    integers.chain(reals.map(Scalar::Float)).collect()
}
