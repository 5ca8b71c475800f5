//! The signature language: what a kernel's arguments are, and what must hold between them.
//!
//! ```
//! use tch_xpu_abi::signature::Signature;
//!
//! let signature: Signature =
//!     "scale(x: In<f32, [n]>, y: Out<f32, [n]>, n: i32, factor: f32, queue) where n % 16 == 0"
//!         .parse()?;
//! let passed: Vec<_> = signature.passed().map(|param| param.name.as_str()).collect();
//! assert_eq!(passed, ["x", "y", "factor"]); // `n` is derived from the tensors
//! # Ok::<(), tch_xpu_abi::signature::SignatureError>(())
//! ```

mod backward;
mod device;
mod expr;
mod instances;
mod lexer;
mod outputs;
mod parameters;
mod parser;
mod resolve;
mod types;
mod variants;

use std::fmt;
use std::str::FromStr;

use itertools::Itertools;

pub use backward::Role;
pub use device::{DeviceSignature, Range};
pub use expr::{Bindings, Expr, Op};
pub use instances::TypeParam;
pub use outputs::Outputs;
pub use types::{Access, DType, Literal, ScalarType, TensorType};
pub use variants::MAX_VARIANTS;

/// The most parameters that a kernel may have, the queue and the fields of structs included.
pub const MAX_PARAMS: usize = 64;

/// The most names that the extents and conditions of one signature may use.
pub const MAX_NAMES: usize = 32;

/// The most dimensions of a tensor whose type has strides.
pub const MAX_STRIDES: usize = 8;

/// The alignment in bytes of a tensor whose type names none: what ESIMD's block stores assume.
pub const DEFAULT_ALIGNMENT: usize = 16;

/// A parsed and validated kernel signature. It displays as canonical text that parses back to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    name: String,
    type_params: Vec<TypeParam>,
    params: Vec<Param>,
    members: Vec<Member>,
    returns_status: bool,
    backward: Option<String>,
    conditions: Vec<Expr>,
    names: Vec<String>,
}

/// One parameter of the C function, or one field of a struct among them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Param {
    /// Its name in the signature.
    pub name: String,
    /// What it is.
    pub kind: ParamKind,
    /// The dtype parameter that stands for its type. `kind` then has that one's first choice.
    pub type_param: Option<String>,
    /// The value of a scalar that the caller leaves out.
    pub default: Option<Literal>,
}

/// What the C function takes in one place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Member {
    /// The one with this index in [`Signature::params`].
    Param(usize),
    /// A struct by value, with its name and its fields.
    Struct(String, Vec<Member>),
}

/// What a parameter is, and where its value comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ParamKind {
    /// A pointer to a tensor's first element.
    Tensor(TensorType),
    /// The same, for memory that the launch allocates.
    Scratch(TensorType),
    /// A struct in the caller's memory, which a described dispatcher takes by reference.
    Reference {
        /// The name of its type in Rust.
        ty: String,
        /// Whether the dispatcher may write it.
        writes: bool,
    },
    /// A scalar that the caller passes.
    Scalar {
        /// Its C type.
        ty: ScalarType,
        /// Its index in [`Signature::names`], if an extent or a condition uses it.
        slot: Option<usize>,
    },
    /// An integer that the tensors' extents or strides give.
    Derived {
        /// Its C type.
        ty: ScalarType,
        /// Its index in [`Signature::names`].
        slot: usize,
    },
    /// An integer whose value the launch chooses, by timing the kernel with each.
    Tuned {
        /// Its C type.
        ty: ScalarType,
        /// Its index in [`Signature::names`], if a condition or scratch uses it.
        slot: Option<usize>,
        /// What it may be.
        values: Vec<i64>,
    },
    /// The `sycl::queue*`.
    Queue,
}

/// Why a text is no signature.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message} (line {line}, column {column} of the signature)")]
pub struct SignatureError {
    /// What is wrong.
    pub message: String,
    /// Where, in bytes from the start of the text.
    pub offset: usize,
    /// Where, as a line counted from 1.
    pub line: usize,
    /// Where, as a character of that line counted from 1.
    pub column: usize,
}

impl SignatureError {
    fn new(text: &str, offset: usize, message: impl Into<String>) -> Self {
        let before = &text[..offset];
        let last_line = before.rsplit('\n').next().unwrap_or_default();
        Self {
            message: message.into(),
            offset,
            line: before.matches('\n').count() + 1,
            column: last_line.chars().count() + 1,
        }
    }
}

impl Signature {
    /// The name of the exported C function.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The C function's own parameters, which group [`Self::params`] into structs.
    pub fn members(&self) -> &[Member] {
        &self.members
    }

    /// The name of the kernel that computes its gradients.
    pub fn backward(&self) -> Option<&str> {
        self.backward.as_deref()
    }

    /// Every parameter, in the C function's order, with each struct's fields in its place.
    #[inline]
    pub fn params(&self) -> &[Param] {
        &self.params
    }

    /// The parameters that a caller passes: all but the queue, scratch, and the derived and tuned
    /// scalars.
    pub fn passed(&self) -> impl Iterator<Item = &Param> + Clone {
        self.params.iter().filter(|param| param.is_passed())
    }

    /// The parameters that the caller of an unchecked launch passes: all but the queue.
    pub fn passed_unchecked(&self) -> impl Iterator<Item = &Param> + Clone {
        self.params
            .iter()
            .filter(|param| !matches!(param.kind, ParamKind::Queue))
    }

    /// Whether the function returns an `int`, of which any but 0 fails the launch.
    pub fn returns_status(&self) -> bool {
        self.returns_status
    }

    /// The conditions after `where`.
    #[inline]
    pub fn conditions(&self) -> &[Expr] {
        &self.conditions
    }

    /// The names that extents and conditions use, in order of first use.
    pub fn names(&self) -> &[String] {
        &self.names
    }
}

impl FromStr for Signature {
    type Err = SignatureError;

    fn from_str(text: &str) -> Result<Self, SignatureError> {
        resolve::resolve(text, parser::parse(text, parser::Form::Dispatcher)?)
    }
}

impl Signature {
    /// As the signature has it.
    pub fn member_text(&self, member: &Member) -> String {
        match member {
            Member::Param(index) => self.params[*index].to_string(),
            Member::Struct(name, fields) => {
                let fields = fields.iter().map(|field| self.member_text(field));
                format!("{name}: {{ {} }}", fields.format(", "))
            }
        }
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        if !self.type_params.is_empty() {
            write!(f, "<{}>", self.type_params.iter().format(", "))?;
        }
        let members = self.members.iter().map(|member| self.member_text(member));
        write!(f, "({})", members.format(", "))?;
        f.write_str(if self.returns_status {
            " -> status"
        } else {
            ""
        })?;
        if let Some(backward) = &self.backward {
            write!(f, " backward = {backward}")?;
        }
        if !self.conditions.is_empty() {
            write!(f, " where {}", self.conditions.iter().format(", "))?;
        }
        Ok(())
    }
}

impl Param {
    fn new(name: impl Into<String>, kind: ParamKind) -> Self {
        Self {
            name: name.into(),
            kind,
            type_param: None,
            default: None,
        }
    }

    /// Whether it is one of [`Signature::passed`].
    #[inline]
    pub fn is_passed(&self) -> bool {
        use ParamKind::{Derived, Queue, Scratch, Tuned};
        !matches!(
            self.kind,
            Derived { .. } | Tuned { .. } | Queue | Scratch(_)
        )
    }

    /// Its type, if it is a tensor or scratch.
    #[inline]
    pub fn tensor(&self) -> Option<&TensorType> {
        match &self.kind {
            ParamKind::Tensor(ty) | ParamKind::Scratch(ty) => Some(ty),
            _ => None,
        }
    }

    /// Its type, if it is a number or a `bool`.
    pub fn scalar(&self) -> Option<ScalarType> {
        match self.kind {
            ParamKind::Scalar { ty, .. }
            | ParamKind::Derived { ty, .. }
            | ParamKind::Tuned { ty, .. } => Some(ty),
            _ => None,
        }
    }
}

impl fmt::Display for Param {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let or = |own| self.type_param.as_deref().unwrap_or(own);
        let ty = match &self.kind {
            ParamKind::Queue => return f.write_str("queue"),
            ParamKind::Tensor(ty) => ty.text(ty.access.name(), or(ty.dtype.name())),
            ParamKind::Scratch(ty) => ty.text("Scratch", or(ty.dtype.name())),
            ParamKind::Reference { ty, writes: true } => format!("&mut {ty}"),
            ParamKind::Reference { ty, .. } => format!("&{ty}"),
            ParamKind::Scalar { ty, .. } | ParamKind::Derived { ty, .. } => or(ty.name()).into(),
            ParamKind::Tuned { ty, values, .. } => {
                format!("{ty} = tune({})", values.iter().format(", "))
            }
        };
        write!(f, "{}: {ty}", self.name)?;
        self.default
            .iter()
            .try_for_each(|value| write!(f, " = {value}"))
    }
}
