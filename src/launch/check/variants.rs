//! Which variants of a tuned kernel can take a call.

use tch_xpu_abi::signature::{Bindings, ParamKind, Signature};

use super::{Placement, Taken, Untaken, Value, extents};

/// Gives the names of the tuned parameters their values.
pub(super) fn bind(signature: &Signature, variant: &[i64], bindings: &mut Bindings) {
    for (&value, (param, _)) in variant.iter().zip(signature.tuned()) {
        if let ParamKind::Tuned {
            slot: Some(slot), ..
        } = param.kind
        {
            bindings.set(slot, value);
        }
    }
}

/// A bit for each variant that meets the conditions. Where the call itself is wrong, the result
/// means nothing, and the checks of any variant will refuse it.
pub(crate) fn fitting(
    signature: &Signature,
    device: Placement,
    values: &[Value<'_>],
    variants: &[Vec<i64>],
) -> u64 {
    let all = u64::MAX >> (64 - variants.len());
    if signature.conditions().is_empty() {
        return all;
    }
    let mut fit = 0;
    for untaken in [Untaken::Dense, Untaken::AsFound] {
        let mut taken = Taken::default();
        let mut arguments = signature.passed().zip(values);
        if fit == all
            || arguments.any(|(param, value)| taken.take(signature, device, param, value).is_err())
            || taken.settle(signature, untaken).is_err()
        {
            continue;
        }
        for (index, variant) in variants.iter().enumerate() {
            bind(signature, variant, &mut taken.bindings);
            fit |=
                u64::from(extents::unmet_condition(signature, &taken.bindings).is_none()) << index;
        }
    }
    fit
}
