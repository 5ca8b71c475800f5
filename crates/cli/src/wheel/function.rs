//! Writes one kernel's typed Python function, and its operator in `torch.ops`.

use anyhow::{anyhow, bail, ensure};
use tch_xpu_abi::signature::{DType, Param, Role, Signature};

use super::names::{self, literal, truth};
use super::parameters::{self, Parameter};
use super::shapes::{Form, Shapes};

/// What `torch.empty` guarantees on every device.
const TORCH_ALIGNMENT: usize = 64;

pub struct Function<'a> {
    /// What Python calls it.
    pub name: &'a str,
    /// Unique in the module.
    id: usize,
    pub signature: &'a Signature,
    pub form: Form,
    shapes: Shapes<'a>,
    parameters: Vec<Parameter<'a>>,
}

impl<'a> Function<'a> {
    pub fn new(name: &'a str, id: usize, signature: &'a Signature, form: Form) -> Self {
        let shapes = Shapes::of(signature, form);
        let parameters = parameters::of(signature, &shapes, form);
        Self {
            name,
            id,
            signature,
            form,
            shapes,
            parameters,
        }
    }

    /// A compiled graph holds the `backward` kernel too, so the operator's name depends on it.
    pub fn python(&self, module: &str, backward: Option<&Signature>) -> anyhow::Result<String> {
        let Self {
            name,
            id,
            signature,
            shapes,
            parameters,
            ..
        } = self;
        let names = names::for_python(parameters.iter().map(|parameter| parameter.name));
        let named = || names.iter().zip(parameters);
        let returns = match shapes.outputs.len() {
            0 => "None".to_owned(),
            1 => "torch.Tensor".to_owned(),
            count => format!("tuple[{}]", list(vec!["torch.Tensor"; count])),
        };
        let typed_locals = list(
            parameters
                .iter()
                .map(|p| format!("{}: {}", p.local, p.annotation)),
        );
        let typed = list(named().enumerate().map(|(at, (name, parameter))| {
            format!(
                "{name}: {}{}",
                parameter.annotation,
                self.default(at, " = ")
            )
        }));
        let scalars = named().filter(|(_, parameter)| parameter.tensor.is_none());
        let defaults: String = scalars
            .filter_map(|(name, it)| {
                Some(format!(
                    "{name} = {} if {name} is None else {name}\n    ",
                    it.default.as_ref()?
                ))
            })
            .collect();
        let tensors = named().filter(|(_, parameter)| parameter.tensor.is_some());
        let (tensors, arguments) = (list(tensors.map(|(name, _)| name)), list(&names));
        let (kernel, text) = (literal(signature.name()), literal(signature));
        let observed = list(named().map(|(name, parameter)| match &*parameter.schema {
            "Scalar" => format!("_ops.number({kernel}, {}, {name})", literal(parameter.name)),
            _ => name.clone(),
        }));
        let operator = literal(format!("{module}::{name}"));
        let identity = literal(list(
            [Some(*signature), backward]
                .iter()
                .flatten()
                .map(ToString::to_string),
        ));
        let (allocate, run, definition) = (self.allocate()?, self.run(), self.definition(&names));
        let (shortcut, attempt) = match self.sources() {
            Some(sources) => (
                format!(
                    "_shortcut_{id}: _Callable[..., {returns} | None] = _ops.shortcut(\n    \
                     _kernel_{id}, _outputs_{id}, [{sources}]\n)\n"
                ),
                format!(
                    "if not _is_compiling() and (_result := _shortcut_{id}({arguments})) is not None:\
                     \n        return _result\n    "
                ),
            ),
            None => Default::default(),
        };
        Ok(format!(
            "

_kernel_{id} = library.kernel({text})


def _outputs_{id}({typed_locals}) -> {returns}:
    {allocate}


def _run_{id}({typed_locals}) -> {returns}:
    {run}


{shortcut}_operator_{id}: _Callable[..., {returns}] = _ops.publish(
    {operator}, {identity}, _build, lambda name: _ops.{definition}
)


def {name}({typed}) -> {returns}:
    {text}
    {defaults}{attempt}if _ops.is_observed({tensors}):
        return _operator_{id}({observed})
    return _run_{id}({arguments})
"
        ))
    }

    /// Only the parameters at the end can be left out.
    fn default(&self, at: usize, equals: &str) -> String {
        let is_last = self.parameters[at..].iter().all(|it| it.default.is_some());
        let value = self.parameters[at].default.as_ref().filter(|_| is_last);
        value.map_or(String::new(), |value| format!("{equals}{value}"))
    }

    /// What the generated helpers call each argument of the kernel.
    fn passed(&self) -> impl Iterator<Item = String> {
        self.signature.passed().map(|param| {
            let input = param.tensor().and_then(|ty| self.form.input_for(ty));
            let mut params = self.signature.params().iter();
            let index = params.position(|it| it.name == input.unwrap_or(&param.name));
            format!("a{}", index.unwrap_or_default())
        })
    }

    /// Which parameter gives each of those, if the extension can allocate the others.
    fn sources(&self) -> Option<String> {
        let Shapes {
            inputs, outputs, ..
        } = &self.shapes;
        let is_aligned = outputs.iter().all(|it| it.1.alignment <= TORCH_ALIGNMENT);
        let source = |local| {
            let at = self.parameters.iter().position(|it| it.local == local);
            at.map_or("None".to_owned(), |at| at.to_string())
        };
        let allocates = is_aligned && !outputs.is_empty() && !inputs.is_empty();
        allocates.then(|| list(self.passed().map(source)))
    }

    /// The body of the function that launches.
    fn run(&self) -> String {
        let Self { id, shapes, .. } = self;
        let launch = format!("_kernel_{id}({})", list(self.passed()));
        if shapes.outputs.is_empty() {
            return launch;
        }
        let locals = list(self.parameters.iter().map(|parameter| &parameter.local));
        let outputs = list(shapes.outputs.iter().map(|(index, _)| format!("a{index}")));
        let strict = (shapes.outputs.iter()).filter(|(_, ty)| ty.alignment > TORCH_ALIGNMENT);
        let align: String = strict
            .map(|(index, ty)| format!("_copies.align(a{index}, {})\n    ", ty.alignment))
            .collect();
        format!("{outputs} = _outputs_{id}({locals})\n    {align}{launch}\n    return {outputs}")
    }

    fn mutates(&self) -> bool {
        self.parameters
            .iter()
            .any(|it| matches!(it.tensor, Some((_, true))))
    }

    /// The call that defines the operator.
    fn definition(&self, names: &[String]) -> String {
        let Self { id, parameters, .. } = self;
        let returns = match self.shapes.outputs.len() {
            1 => "Tensor".to_owned(),
            count => format!("({})", list(vec!["Tensor"; count])),
        };
        let schema = names::for_schema(names)
            .into_iter()
            .zip(parameters)
            .enumerate();
        let schema = list(
            schema.map(|(at, (name, it))| format!("{} {name}{}", it.schema, self.default(at, "="))),
        );
        let schema = literal(format!("({schema}) -> {returns}"));
        let wanted = parameters.iter().enumerate().filter_map(|(at, parameter)| {
            let ((ty, writes), name) = (parameter.tensor?, literal(parameter.name));
            let (writes, strided) = (truth(writes), truth(ty.strides.is_some()));
            Some(format!(
                "{at}: _copies.Wanted({name}, {}, {writes}, {strided})",
                ty.alignment
            ))
        });
        let copying = format!("_copies.with_copies(_run_{id}, {{{}}})", list(wanted));
        let kernel = literal(self.signature.name());
        let common = format!("name, {kernel}, {schema}, {copying}, _outputs_{id}");
        match self.mutates() || self.shapes.outputs.is_empty() {
            true => format!(
                "define_mutating({common}, [{}])",
                list(parameters.iter().map(|p| literal(p.name)))
            ),
            false => format!("define({common})"),
        }
    }

    /// The body of the function that allocates the outputs, beside the first input.
    fn allocate(&self) -> anyhow::Result<String> {
        let Self {
            signature, shapes, ..
        } = self;
        if shapes.outputs.is_empty() {
            return Ok("pass".to_owned());
        }
        let (params, kernel) = (signature.params(), literal(signature.name()));
        let input = |index: usize| {
            format!(
                "_shapes.tensor({kernel}, {}, a{index})",
                literal(&params[index].name)
            )
        };
        let (mut statements, layouts) = shapes.python();
        statements.extend(
            shapes
                .inputs
                .first()
                .map(|it| format!("device = {}.device", input(it.0))),
        );
        let mut tensors = Vec::new();
        for (&(index, ty), (size, strides)) in shapes.outputs.iter().zip(layouts) {
            let generic = &params[index].type_param;
            let at = signature
                .type_params()
                .iter()
                .position(|it| Some(&it.name) == generic.as_ref());
            let dtype = match (
                at,
                shapes
                    .inputs
                    .iter()
                    .find(|it| params[it.0].type_param == *generic),
            ) {
                (None, _) => format!("torch.{}", torch_name(ty.dtype)?),
                (_, Some(like)) => format!("{}.dtype", input(like.0)),
                (Some(at), None) => format!("t{at}"),
            };
            let options = format!("dtype={dtype}, device=device");
            tensors.push(match strides {
                Some(strides) => format!(
                    "torch.empty_strided({size}, _shapes.strides({size}, {strides}), {options})"
                ),
                None => format!("torch.empty({size}, {options})"),
            });
        }
        statements.push(format!("return {}", list(tensors)));
        Ok(statements.join("\n    "))
    }

    /// The statement that makes `backward` compute this operator's gradients.
    pub fn formula(&self, backward: &Self) -> anyhow::Result<String> {
        let Self { id, signature, .. } = self;
        let kernel = signature.name();
        ensure!(
            !self.mutates(),
            "`{kernel}` has a backward kernel, so in Python none of its outputs can be an `Option`"
        );
        let outputs = self
            .shapes
            .outputs
            .iter()
            .map(|it| &*signature.params()[it.0].name);
        let names: Vec<_> = self
            .parameters
            .iter()
            .map(|it| it.name)
            .chain(outputs)
            .collect();
        let passed: Vec<_> = signature.passed().collect();
        let role = |(role, param): (Role, &Param)| {
            let (kind, at) = match role {
                Role::Kept(at) => ("kept", at),
                Role::Incoming(at) => ("incoming", at),
                Role::Gradient(at) => ("gradient", at),
                Role::Default => {
                    return Ok(format!(
                        "\"default\", {}",
                        list(param.default.map(parameters::default))
                    ));
                }
            };
            let at = names
                .iter()
                .position(|name| *name == passed[at].name)
                .unwrap_or_default();
            let is_optional = truth(param.tensor().is_some_and(|ty| ty.optional));
            let fixed = param.tensor().filter(|_| param.type_param.is_none());
            let dtype = fixed.map_or(Ok("None".into()), |ty| {
                torch_name(ty.dtype).map(|it| format!("torch.{it}"))
            })?;
            anyhow::Ok(format!("{kind:?}, {at}, {is_optional}, {dtype}"))
        };
        let roles = signature
            .roles_of(backward.signature)
            .map_err(|why| anyhow!(why))?;
        let roles: Vec<_> = roles
            .into_iter()
            .zip(backward.signature.passed())
            .map(role)
            .collect::<Result<_, _>>()?;
        Ok(format!(
            "\n\n_gradients.register(_operator_{id}, {}, [{}], _operator_{}, [{}])\n",
            literal(kernel),
            list(names.iter().map(literal)),
            backward.id,
            list(roles.iter().map(|role| format!("_gradients.Role({role})"))),
        ))
    }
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
