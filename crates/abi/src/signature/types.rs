//! The types that parameters have.

use std::fmt;
use std::ops::RangeInclusive;

use itertools::Itertools;

use super::{DEFAULT_ALIGNMENT, Expr};

/// Defines an enum whose variants are words of the signature language.
macro_rules! keywords {
    ($(#[$meta:meta])* $name:ident { $($variant:ident = $word:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
        pub enum $name {
            $(#[doc = concat!("`", $word, "`")] #[strum(to_string = $word)] $variant,)*
        }

        impl $name {
            /// Every variant.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// How a signature spells it.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)*
                }
            }

            /// The variant that a signature spells so.
            pub fn from_name(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|variant| variant.name() == name)
            }
        }
    };
}

keywords! {
    /// The type of a tensor's elements.
    #[non_exhaustive]
    DType {
        F16 = "f16", BF16 = "bf16", F32 = "f32", F64 = "f64",
        F8E4M3 = "f8e4m3fn", F8E5M2 = "f8e5m2",
        I8 = "i8", I16 = "i16", I32 = "i32", I64 = "i64",
        U8 = "u8", U16 = "u16", U32 = "u32", U64 = "u64",
        Bool = "bool", C64 = "c64", C128 = "c128",
    }
}

keywords! {
    /// The type of a parameter that is passed by value.
    #[non_exhaustive]
    ScalarType {
        F16 = "f16", BF16 = "bf16", F32 = "f32", F64 = "f64",
        I8 = "i8", I16 = "i16", I32 = "i32", I64 = "i64",
        U8 = "u8", U16 = "u16", U32 = "u32", U64 = "u64",
        Bool = "bool",
    }
}

keywords! {
    /// Whether a kernel reads a tensor, writes it, writes it after the launch has filled it with
    /// zeros, or reads and writes it.
    Access { In = "In", Out = "Out", Zeroed = "Zeroed", InOut = "InOut", }
}

impl DType {
    /// The size of one element in bytes.
    pub fn size(self) -> usize {
        match self {
            Self::F8E4M3 | Self::F8E5M2 | Self::I8 | Self::U8 | Self::Bool => 1,
            Self::F16 | Self::BF16 | Self::I16 | Self::U16 => 2,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F64 | Self::I64 | Self::U64 | Self::C64 => 8,
            Self::C128 => 16,
        }
    }
}

impl ScalarType {
    /// Its size in bytes.
    pub fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 | Self::Bool => 1,
            Self::F16 | Self::BF16 | Self::I16 | Self::U16 => 2,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F64 | Self::I64 | Self::U64 => 8,
        }
    }

    /// The values of an integer type; `None` for the others.
    #[inline]
    pub fn range(self) -> Option<RangeInclusive<i128>> {
        Some(match self {
            Self::I8 => i8::MIN.into()..=i8::MAX.into(),
            Self::I16 => i16::MIN.into()..=i16::MAX.into(),
            Self::I32 => i32::MIN.into()..=i32::MAX.into(),
            Self::I64 => i64::MIN.into()..=i64::MAX.into(),
            Self::U8 => 0..=u8::MAX.into(),
            Self::U16 => 0..=u16::MAX.into(),
            Self::U32 => 0..=u32::MAX.into(),
            Self::U64 => 0..=u64::MAX.into(),
            Self::F16 | Self::BF16 | Self::F32 | Self::F64 | Self::Bool => return None,
        })
    }
}

impl Access {
    /// Whether the kernel may write the tensor.
    pub fn writes(self) -> bool {
        self != Self::In
    }

    /// Whether what the tensor held before the launch is lost.
    pub fn is_output(self) -> bool {
        matches!(self, Self::Out | Self::Zeroed)
    }
}

/// A tensor parameter, such as `Option<In<f16, [..rows, cols], align = 64>>`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TensorType {
    /// What the kernel does with it.
    pub access: Access,
    /// Whether the caller may leave it out, which passes a null pointer.
    pub optional: bool,
    /// The type of its elements.
    pub dtype: DType,
    /// Its size in each dimension.
    pub extents: Vec<Expr>,
    /// Whether the first extent (written `..rows`) is the product of any number of dimensions.
    pub flattens: bool,
    /// The alignment of its first element in bytes, a power of two.
    pub alignment: usize,
    /// In elements, one for each extent. Without them it is contiguous.
    pub strides: Option<Vec<Expr>>,
    /// The input that this output may be.
    pub may_be: Option<String>,
}

impl TensorType {
    /// Its extents as a signature has them, such as `[..rows, cols]`.
    pub fn shape_text(&self) -> String {
        let dots = if self.flattens { ".." } else { "" };
        format!("[{dots}{}]", self.extents.iter().format(", "))
    }

    /// Its extents, and then its strides.
    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        self.extents.iter().chain(self.strides.iter().flatten())
    }

    pub(super) fn text(&self, access: &str, element: &str) -> String {
        let mut text = format!("{access}<{element}, {}", self.shape_text());
        if let Some(strides) = &self.strides {
            text += &format!(", strides = [{}]", strides.iter().format(", "));
        }
        if self.alignment != DEFAULT_ALIGNMENT {
            text += &format!(", align = {}", self.alignment);
        }
        if let Some(input) = &self.may_be {
            text += &format!(", may_be = {input}");
        }
        match self.optional {
            true => format!("Option<{text}>>"),
            false => text + ">",
        }
    }
}

/// A default.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Literal {
    /// One that fits its parameter.
    Int(i128),
    /// A finite one.
    Float(f64),
    /// `true` or `false`.
    Bool(bool),
}

impl Eq for Literal {}

impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{value:?}"),
            Self::Bool(value) => write!(f, "{value}"),
        }
    }
}
