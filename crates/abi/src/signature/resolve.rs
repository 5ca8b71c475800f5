//! Ties the names in a signature to its parameters, and rejects what no call could satisfy.

use super::parser::Parsed;
use super::{Access, Bindings, Expr, Param, ParamKind, Signature, SignatureError, TensorType};

/// A message, and the offset that it is about.
pub(super) type Mistake = (usize, String);

pub(super) fn resolve(text: &str, parsed: Parsed) -> Result<Signature, SignatureError> {
    let mut signature = parsed.signature;
    check_params(&signature, &parsed.param_offsets)
        .and_then(|()| super::variants::check(&signature, &parsed.param_offsets))
        .and_then(|()| tie_names(&mut signature, &parsed.name_offsets))
        .map_err(|(offset, message)| SignatureError::new(text, offset, message))?;
    Ok(signature)
}

fn check_params(signature: &Signature, offsets: &[usize]) -> Result<(), Mistake> {
    let params = &signature.params;
    for (index, param) in params.iter().enumerate() {
        let mistake = |message| Err((offsets[index], message));
        if params[..index].iter().any(|it| it.name == param.name) {
            return mistake(format!("`{}` is declared twice", param.name));
        }
        if let Some(name) = param.tensor().and_then(|ty| ty.may_be.as_ref()) {
            let is_input = |it: &Param| it.tensor().is_some_and(|ty| ty.access == Access::In);
            if !params.iter().any(|it| it.name == *name && is_input(it)) {
                return mistake(format!(
                    "`may_be` names an `In` tensor, and `{name}` is none"
                ));
            }
        }
        let is_changed = match &param.kind {
            ParamKind::Tensor(ty) => ty.access == Access::InOut,
            kind => matches!(kind, ParamKind::Reference { .. }),
        };
        if is_changed && signature.backward.is_some() {
            return mistake(format!(
                "a kernel with a backward kernel cannot have `{param}`"
            ));
        }
    }
    for name in signature.type_params.iter().map(|it| &it.name) {
        let chooses = |it: &Param| it.tensor().is_some() && it.type_param.as_ref() == Some(name);
        if !signature.passed().any(chooses) {
            return Err((
                0,
                format!("no tensor that is passed has the dtype `{name}`"),
            ));
        }
    }
    if params.iter().all(|param| param.kind != ParamKind::Queue) {
        return Err((
            0,
            "no parameter is `queue`: write it where the C function takes it".into(),
        ));
    }
    Ok(())
}

/// An integer is derived if the tensors give it, with the help of the defaulted ones alone.
fn tie_names(signature: &mut Signature, offsets: &[usize]) -> Result<(), Mistake> {
    let giving = expressions(signature.passed());
    let in_tensors = slots_in_tensors(signature);
    let param_of = |name: &String| signature.params.iter().position(|it| it.name == *name);
    let params: Vec<_> = signature.names.iter().map(param_of).collect();
    let derivable = |is_given: fn(&Param) -> bool| {
        let mut bindings = Bindings::default();
        for (slot, index) in params.iter().enumerate() {
            if index.is_some_and(|index| is_given(&signature.params[index])) {
                bindings.bind(slot, 0);
            }
        }
        while let Some(slot) = giving.iter().find_map(|it| it.solvable_for(&bindings)) {
            bindings.bind(slot, 0);
        }
        bindings
    };
    let (derived, known) = (derivable(|it| it.default.is_some()), derivable(|_| true));

    for (slot, (name, index)) in signature.names.iter().zip(&params).enumerate() {
        let mistake = |message| Err((offsets[slot], message));
        let Some(param) = index.map(|index| &mut signature.params[index]) else {
            if !in_tensors.contains(&slot) {
                return mistake(format!("`{name}` is neither an extent nor a parameter"));
            } else if known.get(slot).is_none() {
                return mistake(underivable(name));
            }
            continue;
        };
        let is_integer =
            |ty: &super::ScalarType| ty.range().is_some() && param.type_param.is_none();
        let Some(ty) = param.scalar().filter(is_integer) else {
            return mistake(format!("wanted an integer, found `{param}`"));
        };
        if let ParamKind::Tuned { slot: own, .. } = &mut param.kind {
            *own = Some(slot);
            continue;
        }
        param.kind = match derived.get(slot).is_some() && param.default.is_none() {
            true => ParamKind::Derived { ty, slot },
            false => ParamKind::Scalar {
                ty,
                slot: Some(slot),
            },
        };
    }
    Ok(())
}

pub(super) fn underivable(name: &str) -> String {
    format!(
        "`{name}` cannot be derived from the tensors: make it a parameter, or have an extent hold \
         it once, under `+`, `-` or `*` alone, beside names that are known"
    )
}

/// The names that some extent or stride has.
pub(super) fn slots_in_tensors(signature: &Signature) -> Vec<usize> {
    let all = expressions(signature.params.iter());
    all.into_iter().flat_map(Expr::slots).collect()
}

pub(super) fn expressions<'a>(params: impl Iterator<Item = &'a Param>) -> Vec<&'a Expr> {
    let tensors = params.filter_map(Param::tensor);
    tensors.flat_map(TensorType::expressions).collect()
}
