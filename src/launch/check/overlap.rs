//! That outputs overlap nothing.

use tch_xpu_abi::signature::Signature;

use super::{ArgumentError, Mismatch, Present};

const TOO_HARD: &str = "strides too intricate to tell (pass a contiguous copy)";

#[inline]
pub(super) fn check(
    signature: &Signature,
    tensors: &[Present<'_>],
) -> Result<(), Box<ArgumentError>> {
    let outputs = tensors
        .iter()
        .filter(|it| it.ty.access.writes() && it.bytes != 0);
    for output in outputs {
        let refuse = |wanted, found| Err(Mismatch::new(wanted, found).of(signature, output.param));
        if output.ty.strides.is_some() {
            let found = match output.footprint().meets_itself() {
                Some(false) => None,
                Some(true) => Some(format!(
                    "strides {:?}, as of an expanded view",
                    output.info.strides
                )),
                None => Some(TOO_HARD.to_owned()),
            };
            found.map_or(Ok(()), |found| {
                refuse("an output whose elements lie apart", found)
            })?;
        }
        let mut others = tensors.iter().filter(|it| !std::ptr::eq(*it, output));
        if let Some(found) = others.find_map(|other| shared(output, other)) {
            return refuse("an output that overlaps no other argument", found);
        }
    }
    Ok(())
}

/// What the two have in common, unless the signature allows it.
#[inline]
fn shared(output: &Present<'_>, other: &Present<'_>) -> Option<String> {
    let end = |tensor: &Present<'_>| tensor.info.address.saturating_add(tensor.bytes);
    let start = output.info.address.max(other.info.address);
    let bytes = end(output).min(end(other)).saturating_sub(start);
    if bytes == 0 {
        return None;
    }
    let (ours, theirs, name) = (output.footprint(), other.footprint(), &other.param.name);
    let may_be = output.ty.may_be.as_ref() == Some(name);
    if may_be && output.info.is_same(other.info) {
        return None;
    }
    let amount = match (&output.ty.strides, &other.ty.strides) {
        (None, None) => format!("{bytes} bytes shared"),
        _ => match ours.meets(&theirs) {
            Some(false) => return None,
            Some(true) => "elements shared".to_owned(),
            None => format!("{TOO_HARD}, perhaps shared"),
        },
    };
    let hint = if may_be {
        ", which it may be only as a whole"
    } else {
        ""
    };
    Some(format!("{amount} with `{name}`{hint}"))
}
