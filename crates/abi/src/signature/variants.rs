//! Tuned parameters, and the variants of a kernel that their values make.

use itertools::Itertools;

use super::resolve::{Mistake, expressions};
use super::{Param, ParamKind, Signature};

/// The most combinations that the values of a kernel's tuned parameters may have.
pub const MAX_VARIANTS: usize = 64;

impl Signature {
    /// Each tuned parameter, with its values.
    pub fn tuned(&self) -> impl Iterator<Item = (&Param, &[i64])> {
        self.params.iter().filter_map(|param| match &param.kind {
            ParamKind::Tuned { values, .. } => Some((param, &values[..])),
            _ => None,
        })
    }

    /// Each combination of a value for every tuned parameter, of which the last varies fastest.
    pub fn variants(&self) -> Vec<Vec<i64>> {
        let values = self.tuned().map(|(_, values)| values.iter().copied());
        values.multi_cartesian_product().collect()
    }
}

/// A caller must not be able to tell which variant ran, nor that others were tried.
pub(super) fn check(signature: &Signature, offsets: &[usize]) -> Result<(), Mistake> {
    let shapes = expressions(signature.passed());
    let slots: Vec<_> = shapes.iter().flat_map(|expr| expr.slots()).collect();
    let writes_struct = |it: &Param| matches!(it.kind, ParamKind::Reference { writes: true, .. });
    let mut variants = 1_usize;
    for (param, &offset) in signature.params.iter().zip(offsets) {
        let (name, ParamKind::Tuned { values, .. }) = (&param.name, &param.kind) else {
            continue;
        };
        variants = variants.saturating_mul(values.len());
        let rule = if variants > MAX_VARIANTS {
            format!("the tuned parameters have at most {MAX_VARIANTS} combinations")
        } else if slots.iter().any(|&slot| signature.names[slot] == *name) {
            format!("`{name}` is tuned, so only scratch and conditions can use it")
        } else if signature.params.iter().any(writes_struct) {
            "a tuned kernel runs several times, so it cannot take a `&mut` struct".to_owned()
        } else {
            continue;
        };
        return Err((offset, rule));
    }
    Ok(())
}
