//! Writes one kernel's typed Python function, and its operator in `torch.ops`.

use anyhow::bail;
use tch_xpu_abi::signature::{DType, ParamKind, ScalarType, Signature};

use super::names::{self, literal};
use super::shapes::Shapes;

/// What `torch.empty` guarantees on every device.
const TORCH_ALIGNMENT: usize = 64;

/// A parameter of the Python function.
struct Parameter<'a> {
    /// As the signature has it.
    name: &'a str,
    /// As the generated helpers have it, so that it clashes with nothing of theirs.
    local: String,
    annotation: &'static str,
    /// Its type in the operator's schema.
    schema: String,
}

/// The code for the kernel that Python calls `name`. `id` is unique in the module.
pub fn python(
    module: &str,
    name: &str,
    id: usize,
    signature: &Signature,
) -> anyhow::Result<String> {
    let shapes = Shapes::of(signature);
    let parameters = parameters(signature, &shapes);
    let names = names::for_python(parameters.iter().map(|parameter| parameter.name));
    let named = || names.iter().zip(&parameters);

    let (returns, schema_returns) = match shapes.outputs.len() {
        0 => ("None".to_owned(), "()".to_owned()),
        1 => ("torch.Tensor".to_owned(), "Tensor".to_owned()),
        count => (
            format!("tuple[{}]", list(vec!["torch.Tensor"; count])),
            format!("({})", list(vec!["Tensor"; count])),
        ),
    };
    let locals = list(parameters.iter().map(|parameter| &parameter.local));
    let typed_locals = list(
        parameters
            .iter()
            .map(|p| format!("{}: {}", p.local, p.annotation)),
    );
    let outputs = list(shapes.outputs.iter().map(|(index, _)| format!("a{index}")));
    let passed = signature.params().iter().enumerate();
    let passed =
        passed.filter(|(_, p)| matches!(p.kind, ParamKind::Tensor(_) | ParamKind::Scalar { .. }));
    let launch = format!(
        "_kernel_{id}({})",
        list(passed.map(|(index, _)| format!("a{index}")))
    );
    let strict = (shapes.outputs.iter()).filter(|(_, ty)| ty.alignment > TORCH_ALIGNMENT);
    let align: String = strict
        .map(|(index, ty)| format!("_copies.align(a{index}, {})\n    ", ty.alignment))
        .collect();
    let run = match outputs.is_empty() {
        true => launch,
        false => format!(
            "{outputs} = _outputs_{id}({locals})\n    {align}{launch}\n    return {outputs}"
        ),
    };

    let schema = names::for_schema(&names).into_iter().zip(&parameters);
    let schema = list(schema.map(|(name, parameter)| format!("{} {name}", parameter.schema)));
    let schema = literal(format!("({schema}) -> {schema_returns}"));
    let operator = literal(format!("{module}::{name}"));
    let kernel = literal(signature.name());
    let layouts = parameters.iter().enumerate().filter_map(|(at, parameter)| {
        let param = signature
            .params()
            .iter()
            .find(|it| it.name == parameter.name)?;
        let ParamKind::Tensor(ty) = &param.kind else {
            return None;
        };
        let is_written = if ty.access.writes() { "True" } else { "False" };
        Some(format!("{at}: ({}, {is_written})", ty.alignment))
    });
    let copying = format!("_copies.with_copies(_run_{id}, {{{}}})", list(layouts));
    let definition = format!("name, {kernel}, {schema}, {copying}, _outputs_{id}");
    let mutates = parameters.iter().any(|p| p.schema.contains('!'));
    let definition = match mutates || outputs.is_empty() {
        true => format!(
            "define_mutating({definition}, [{}])",
            list(parameters.iter().map(|p| literal(p.name)))
        ),
        false => format!("define({definition})"),
    };

    let is_optional = |parameter: &&Parameter<'_>| parameter.schema.ends_with('?');
    let required = parameters.len() - parameters.iter().rev().take_while(is_optional).count();
    let typed = list(named().enumerate().map(|(at, (name, parameter))| {
        let default = if at < required { "" } else { " = None" };
        format!("{name}: {}{default}", parameter.annotation)
    }));
    let tensors = named().filter(|(_, parameter)| parameter.schema.starts_with("Tensor"));
    let (tensors, arguments) = (list(tensors.map(|(name, _)| name)), list(&names));
    let observed = list(named().map(|(name, parameter)| match &*parameter.schema {
        "Scalar" => format!("_ops.number({kernel}, {}, {name})", literal(parameter.name)),
        _ => name.clone(),
    }));
    let (text, allocate) = (literal(signature), allocate(signature, &shapes)?);
    Ok(format!(
        "

_kernel_{id} = library.kernel({text})


def _outputs_{id}({typed_locals}) -> {returns}:
    {allocate}


def _run_{id}({typed_locals}) -> {returns}:
    {run}


_operator_{id}: _Callable[..., {returns}] = _ops.publish(
    {operator}, {text}, _build, lambda name: _ops.{definition}
)


def {name}({typed}) -> {returns}:
    {text}
    if _ops.is_observed({tensors}):
        return _operator_{id}({observed})
    return _run_{id}({arguments})
"
    ))
}

/// What the caller gives: all but the outputs, and what else is needed to allocate those.
fn parameters<'a>(signature: &'a Signature, shapes: &Shapes<'_>) -> Vec<Parameter<'a>> {
    let mut all = Vec::new();
    let mut add = |name, local, annotation, schema: &str| {
        all.push(Parameter {
            name,
            local,
            annotation,
            schema: schema.to_owned(),
        });
    };
    let mut given: Vec<_> = shapes.given().collect();
    for (index, param) in signature.params().iter().enumerate() {
        let (name, local) = (&*param.name, format!("a{index}"));
        match &param.kind {
            ParamKind::Tensor(ty) if ty.optional || !ty.access.is_output() => {
                let alias = match ty.access.writes() {
                    true => format!("({local}!)"),
                    false => String::new(),
                };
                match ty.optional {
                    true => add(
                        name,
                        local,
                        "torch.Tensor | None",
                        &format!("Tensor{alias}?"),
                    ),
                    false => add(name, local, "torch.Tensor", &format!("Tensor{alias}")),
                }
            }
            ParamKind::Scalar { ty, .. } => match ty {
                ScalarType::Bool => add(name, local, "bool", "bool"),
                _ if ty.range().is_some() => add(name, local, "int", "SymInt"),
                // For a `float`, torch would take a tensor too, and leave it without a gradient.
                _ => add(name, local, "float", "Scalar"),
            },
            ParamKind::Derived { slot, .. } if given.contains(slot) => {
                given.retain(|other| other != slot);
                add(name, format!("n{slot}"), "int", "SymInt");
            }
            _ => {}
        }
    }
    for slot in given {
        add(
            &signature.names()[slot],
            format!("n{slot}"),
            "int",
            "SymInt",
        );
    }
    if shapes.inputs.is_empty() && !shapes.outputs.is_empty() {
        add(
            "device",
            "device".to_owned(),
            "torch.device | str",
            "Device",
        );
    }
    all
}

/// The body of the function that allocates the outputs, beside the first input.
fn allocate(signature: &Signature, shapes: &Shapes<'_>) -> anyhow::Result<String> {
    if shapes.outputs.is_empty() {
        return Ok("pass".to_owned());
    }
    let (mut statements, sizes) = shapes.python();
    if let Some((index, _)) = shapes.inputs.first() {
        let (kernel, name) = (
            literal(signature.name()),
            literal(&signature.params()[*index].name),
        );
        statements.push(format!("device = _ops.device({kernel}, {name}, a{index})"));
    }
    let mut tensors = Vec::new();
    for ((_, ty), size) in shapes.outputs.iter().zip(sizes) {
        let dtype = torch_name(ty.dtype)?;
        tensors.push(format!(
            "torch.empty({size}, dtype=torch.{dtype}, device=device)"
        ));
    }
    statements.push(format!("return {}", list(tensors)));
    Ok(statements.join("\n    "))
}

fn torch_name(dtype: DType) -> anyhow::Result<String> {
    let name = dtype.name();
    Ok(match (dtype, name.split_at(1)) {
        (DType::Bool, _) => name.to_owned(),
        (DType::BF16, _) => "bfloat16".to_owned(),
        (DType::F8E4M3 | DType::F8E5M2, _) => format!("float8_{}", &name[2..]),
        (_, ("f", bits)) => format!("float{bits}"),
        (_, ("i", bits)) => format!("int{bits}"),
        (_, ("u", bits)) => format!("uint{bits}"),
        (_, ("c", bits)) => format!("complex{bits}"),
        _ => bail!("a wheel cannot allocate an output of {dtype}"),
    })
}

fn list(items: impl IntoIterator<Item: AsRef<str>>) -> String {
    let items: Vec<_> = items
        .into_iter()
        .map(|item| item.as_ref().to_owned())
        .collect();
    items.join(", ")
}
