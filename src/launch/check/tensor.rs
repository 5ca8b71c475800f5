//! What is checked of each tensor alone.

use tch_xpu_abi::signature::{DType, Param, TensorType};

use super::{Footprint, Mismatch, Placement};

bitflags::bitflags! {
    /// What keeps a tensor from a launch.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct TensorFlags: u32 {
        /// It is torch's null tensor.
        const UNDEFINED = 1;
        /// It is sparse, nested or otherwise not described by sizes and strides.
        const NOT_STRIDED = 1 << 1;
        /// It has no storage that holds all of its elements.
        const NO_MEMORY = 1 << 2;
        /// Its elements do not lie in row-major order without gaps.
        const NOT_CONTIGUOUS = 1 << 3;
        /// Its memory holds the negation of its values.
        const NEGATED = 1 << 4;
        /// Its memory holds the conjugate of its values.
        const CONJUGATED = 1 << 5;
        /// It is an output, and requires grad.
        const REQUIRES_GRAD = 1 << 6;
        /// It requires grad, and grad mode is on.
        const TRACKED = 1 << 7;
        /// It is an output, and a tracer is recording torch's operators.
        const TRACED = 1 << 8;
    }
}

impl TensorFlags {
    /// Refuses a tensor that has any.
    #[inline]
    pub(super) fn check(self) -> Result<(), Mismatch> {
        match REFUSALS.iter().find(|(flag, ..)| self.contains(*flag)) {
            Some((_, wanted, found)) => Err(Mismatch::new(wanted, found)),
            None => Ok(()),
        }
    }
}

/// What the checks need to know of a tensor.
#[derive(Clone, Copy, Debug)]
pub struct TensorInfo<'a> {
    /// The address of its first element. The checks never read from it.
    pub address: usize,
    /// Its size in each dimension.
    pub sizes: &'a [i64],
    /// Its stride in each, in elements. They may be left out of a contiguous tensor whose
    /// parameter has no strides.
    pub strides: &'a [i64],
    /// The type of its elements, or the name of one that signatures lack.
    pub dtype: Result<DType, &'static str>,
    /// Where its memory is.
    pub placement: Placement,
    /// What is unusual about it.
    pub flags: TensorFlags,
}

impl TensorInfo<'_> {
    /// Where its elements are, if it is contiguous.
    pub(crate) fn addresses(&self) -> std::ops::Range<usize> {
        let bytes = self
            .dtype
            .ok()
            .and_then(|dtype| byte_length(self.sizes, dtype));
        self.address..self.address.saturating_add(bytes.unwrap_or_default())
    }

    /// Whether the two have the same elements in the same order.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        let start = |it: &Self| (it.address, it.dtype.map(DType::size));
        start(self) == start(other) && self.runs().eq(other.runs())
    }

    /// Its sizes and strides, the innermost first, in as few dimensions as can be.
    fn runs(&self) -> impl Iterator<Item = (i64, i64)> {
        let dims = self
            .sizes
            .iter()
            .enumerate()
            .rev()
            .scan(1_i64, |dense, (at, &size)| {
                let stride = std::mem::replace(dense, dense.saturating_mul(size));
                Some((size, self.strides.get(at).copied().unwrap_or(stride)))
            });
        let mut dims = dims.filter(|(size, _)| *size != 1).peekable();
        std::iter::from_fn(move || {
            let (mut size, stride) = dims.next()?;
            while let Some(outer) = dims.next_if(|it| Some(it.1) == size.checked_mul(stride)) {
                size = size.saturating_mul(outer.0);
            }
            Some((size, stride))
        })
    }

    /// With a dimension for each stride of `ty`. `None` if the rank is wrong, or if no one stride
    /// steps through the dimensions that it flattens.
    pub(crate) fn footprint(&self, ty: &TensorType) -> Option<Footprint> {
        let (address, element) = (self.address, ty.dtype.size());
        let mut dims = arrayvec::ArrayVec::new();
        let count = |sizes: &[i64]| sizes.iter().fold(1, |all, size| size.saturating_mul(all));
        if ty.strides.is_none() {
            dims.push((count(self.sizes), 1));
            return Some(Footprint {
                address,
                element,
                dims,
            });
        }
        let mut leading = 0;
        if ty.flattens {
            leading = (self.sizes.len() + 1).checked_sub(ty.extents.len())?;
            let (sizes, strides) = (&self.sizes[..leading], self.strides.get(..leading)?);
            let outer = Self {
                sizes,
                strides,
                ..*self
            };
            if outer.runs().count() > 1 && count(self.sizes) != 0 {
                return None;
            }
            dims.push((
                count(sizes),
                outer
                    .runs()
                    .next()
                    .map_or(*strides.last().unwrap_or(&0), |it| it.1),
            ));
        }
        for dim in self
            .sizes
            .iter()
            .copied()
            .zip(self.strides.iter().copied())
            .skip(leading)
        {
            dims.try_push(dim).ok()?;
        }
        (dims.len() == ty.extents.len()).then_some(Footprint {
            address,
            element,
            dims,
        })
    }

    /// The bytes from the start of its first element to the end of its last.
    pub(crate) fn span(&self, ty: &TensorType) -> Option<usize> {
        let dense = byte_length(self.sizes, ty.dtype)?;
        if ty.strides.is_none() || dense == 0 {
            return Some(dense);
        }
        let mut dims = self.sizes.iter().zip(self.strides);
        let elements = dims.try_fold(1_i64, |all, (size, &stride)| {
            (size - 1)
                .checked_mul(stride)
                .filter(|_| stride >= 0)?
                .checked_add(all)
        });
        byte_length(&[elements?], ty.dtype)
    }
}

/// Each flag that refuses a tensor, with what is wanted and what is found.
const REFUSALS: [(TensorFlags, &str, &str); 9] = [
    (
        TensorFlags::UNDEFINED,
        "a defined tensor",
        "an undefined one",
    ),
    (
        TensorFlags::NOT_STRIDED,
        "a strided tensor",
        "a sparse, nested or opaque one",
    ),
    (
        TensorFlags::NO_MEMORY,
        "a tensor with memory",
        "one whose storage is missing or too small",
    ),
    (
        TensorFlags::NOT_CONTIGUOUS,
        "a contiguous tensor",
        "a view that is not, such as a transposed one (`contiguous()` makes a copy that is)",
    ),
    (
        TensorFlags::NEGATED,
        "plain values",
        "a lazily negated view (see `resolve_neg()`)",
    ),
    (
        TensorFlags::CONJUGATED,
        "plain values",
        "a lazily conjugated view (see `resolve_conj()`)",
    ),
    (
        TensorFlags::REQUIRES_GRAD,
        "an output that does not require grad",
        "one that does: autograd cannot see a kernel's writes (see `detach()`)",
    ),
    (
        TensorFlags::TRACKED,
        "a tensor that does not require grad",
        "one that does: its gradient would lack the kernel's part (see `no_grad` and `detach()`)",
    ),
    (
        TensorFlags::TRACED,
        "a launch outside a trace",
        "one in a trace, which records only torch's operators and would leave the kernel out",
    ),
];

/// A tensor that was passed, and is acceptable but perhaps for its extents.
pub(super) struct Present<'a> {
    pub param: &'a Param,
    pub ty: &'a TensorType,
    pub info: &'a TensorInfo<'a>,
    /// Its span.
    pub bytes: usize,
}

impl<'a> Present<'a> {
    #[inline]
    pub fn check(
        param: &'a Param,
        ty: &'a TensorType,
        info: &'a TensorInfo<'a>,
        device: Placement,
    ) -> Result<Self, Mismatch> {
        if info.placement != device && !info.flags.contains(TensorFlags::UNDEFINED) {
            let found = format!("one on {}", info.placement);
            return Err(Mismatch::new(format!("a tensor on device {device}"), found));
        }
        let allowed = ty.strides.as_ref().map(|_| TensorFlags::NOT_CONTIGUOUS);
        (info.flags - allowed.unwrap_or_default()).check()?;
        if info.dtype != Ok(ty.dtype) {
            let found = info.dtype.map_or_else(|name| name, DType::name);
            return Err(Mismatch::new(format!("dtype {}", ty.dtype), found));
        }
        let bytes = info.span(ty).ok_or_else(|| {
            Mismatch::new("a shape that fits in memory", format!("{:?}", info.sizes))
        })?;
        let excess = info.address & (ty.alignment - 1);
        if excess != 0 && bytes != 0 {
            return Err(Mismatch::new(
                format!("data aligned to {} bytes", ty.alignment),
                format!("a misaligned view, {excess} past such a boundary (pass a copy)"),
            ));
        }
        Ok(Self {
            param,
            ty,
            info,
            bytes,
        })
    }

    /// Only once its extents and strides have passed.
    pub fn footprint(&self) -> Footprint {
        self.info
            .footprint(self.ty)
            .expect("its strides were checked")
    }
}

#[inline]
fn byte_length(sizes: &[i64], dtype: DType) -> Option<usize> {
    sizes
        .iter()
        .try_fold(dtype.size(), |bytes, &size| {
            Some(bytes.saturating_mul(usize::try_from(size).ok()?))
        })
        .filter(|&bytes| isize::try_from(bytes).is_ok())
}
