//! The seven kinds, and torch's rules for mixing them.

use tch_xpu::tch::Kind;
use tch_xpu::{Error, Result};

const KINDS: [Kind; 7] = [
    Kind::Float,
    Kind::Half,
    Kind::BFloat16,
    Kind::Int,
    Kind::Int64,
    Kind::Uint8,
    Kind::Bool,
];

/// Refuses every kind but the seven.
pub(crate) fn check_kind(op: &str, kind: Kind) -> Result<Kind> {
    if KINDS.contains(&kind) {
        return Ok(kind);
    }
    Err(unsupported(op, &format!("{kind:?}")))
}

pub(crate) fn unsupported(op: &str, found: &str) -> Error {
    Error::invalid(op, format!("wanted one of {KINDS:?}, found {found}"))
}

pub(crate) fn is_float(kind: Kind) -> bool {
    matches!(kind, Kind::Float | Kind::Half | Kind::BFloat16)
}

/// The kind in which kernels compute with values of `kind`.
pub(crate) fn widest(kind: Kind) -> Kind {
    if is_float(kind) {
        Kind::Float
    } else {
        Kind::Int64
    }
}

/// Bools come before integers, and those before floats.
pub(crate) fn category(kind: Kind) -> u8 {
    u8::from(kind != Kind::Bool) + u8::from(is_float(kind))
}

/// torch's `promote_types`.
pub(crate) fn promote(a: Kind, b: Kind) -> Kind {
    if a != b && is_float(a) && is_float(b) {
        return Kind::Float;
    }
    std::cmp::max_by_key(a, b, |&kind| (category(kind), kind.elt_size_in_bytes()))
}

/// torch's `can_cast`: whether a result of kind `from` may go into an existing tensor of kind `to`.
pub(crate) fn can_cast(from: Kind, to: Kind) -> bool {
    category(from) <= category(to)
}

/// Whether `to` has every value of `from`.
pub(crate) fn holds(to: Kind, from: Kind) -> bool {
    match from {
        Kind::Bool => true,
        Kind::Uint8 => to != Kind::Bool,
        Kind::Int => matches!(to, Kind::Int | Kind::Int64),
        Kind::Half | Kind::BFloat16 => to == from || to == Kind::Float,
        _ => to == from,
    }
}
