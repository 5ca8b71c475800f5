//! The parameters of a kernel's Python function.

use tch_xpu_abi::signature::{Literal, ParamKind, ScalarType, Signature, TensorType};

use super::names::truth;
use super::shapes::{Form, Shapes};

pub struct Parameter<'a> {
    /// As the signature has it.
    pub name: &'a str,
    /// As the generated helpers have it, so that it clashes with nothing of theirs.
    pub local: String,
    pub annotation: &'static str,
    /// Its type in the operator's schema.
    pub schema: String,
    /// As Python and schemas both spell it.
    pub default: Option<String>,
    /// Its type, and whether it is written.
    pub tensor: Option<(&'a TensorType, bool)>,
}

impl<'a> Parameter<'a> {
    fn new(name: &'a str, local: String, annotation: &'static str, schema: &str) -> Self {
        Self {
            name,
            local,
            annotation,
            schema: schema.to_owned(),
            default: None,
            tensor: None,
        }
    }
}

pub fn default(value: Literal) -> String {
    match value {
        Literal::Bool(value) => truth(value).to_owned(),
        number => number.to_string(),
    }
}

/// What the caller gives: all but the outputs, and what else is needed to allocate those.
pub fn of<'a>(signature: &'a Signature, shapes: &Shapes<'_>, form: Form) -> Vec<Parameter<'a>> {
    let (mut all, mut given) = (Vec::new(), Vec::from_iter(shapes.given()));
    let size = |slot: usize| {
        Parameter::new(
            &signature.names()[slot],
            format!("n{slot}"),
            "int",
            "SymInt",
        )
    };
    for (index, param) in signature.params().iter().enumerate() {
        let new = |annotation, schema: &str| {
            Parameter::new(&param.name, format!("a{index}"), annotation, schema)
        };
        all.push(match &param.kind {
            ParamKind::Tensor(ty)
                if form.input_for(ty).is_none()
                    && shapes.outputs.iter().all(|it| it.0 != index) =>
            {
                let mut others = signature.passed().filter_map(|other| other.tensor());
                let writes =
                    ty.access.writes() || others.any(|it| form.input_for(it) == Some(&param.name));
                let alias = if writes {
                    format!("(a{index}!)")
                } else {
                    String::new()
                };
                let parameter = match ty.optional {
                    true => new("torch.Tensor | None", &format!("Tensor{alias}?")),
                    false => new("torch.Tensor", &format!("Tensor{alias}")),
                };
                Parameter {
                    default: ty.optional.then(|| "None".into()),
                    tensor: Some((ty, writes)),
                    ..parameter
                }
            }
            ParamKind::Scalar { ty, .. } => {
                let parameter = match ty {
                    ScalarType::Bool => new("bool", "bool"),
                    _ if ty.range().is_some() => new("int", "SymInt"),
                    // For a `float`, torch would take a tensor too, and leave it without a gradient.
                    _ => new("float", "Scalar"),
                };
                Parameter {
                    default: param.default.map(default),
                    ..parameter
                }
            }
            ParamKind::Derived { slot, .. } if given.contains(slot) => {
                given.retain(|other| other != slot);
                size(*slot)
            }
            _ => continue,
        });
    }
    // Before those that may be left out.
    let scalars = all
        .iter()
        .rev()
        .take_while(|it| it.default.is_some() && it.tensor.is_none());
    let defaulted = all.split_off(all.len() - scalars.count());
    all.extend(given.into_iter().map(size));
    for (at, generic) in signature.type_params().iter().enumerate() {
        let has = |list: &[(usize, _)]| {
            list.iter()
                .any(|it| signature.params()[it.0].type_param.as_ref() == Some(&generic.name))
        };
        if has(&shapes.outputs) && !has(&shapes.inputs) {
            all.push(Parameter::new(
                "dtype",
                format!("t{at}"),
                "torch.dtype",
                "ScalarType",
            ));
        }
    }
    if shapes.inputs.is_empty() && !shapes.outputs.is_empty() {
        all.push(Parameter::new(
            "device",
            "device".to_owned(),
            "torch.device | str",
            "Device",
        ));
    }
    all.extend(defaulted);
    all
}
