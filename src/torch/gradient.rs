//! Gradients: a launch enters autograd's graph, and `backward()` launches its backward kernel.

use std::mem::ManuallyDrop;
use std::sync::Arc;

use tch::{Kind, Tensor};
use tch_xpu_abi::signature::{DType, Param, Role};

use super::Arg;
use super::describe::describe;
use super::launch::Tch;
use crate::error::{During, Error, Result};
use crate::launch::{Backward, Kernel, TensorFlags, Value};
use crate::sys::autograd;

/// What the backward pass of one launch needs. An index is among the launch's arguments.
struct Pass {
    backward: Arc<Backward>,
    kernel: String,
    arguments: Vec<Argument>,
    /// The indices of the tensors in each list that autograd has.
    outputs: Vec<usize>,
    inputs: Vec<usize>,
    saved: Vec<usize>,
}

enum Argument {
    Tensor {
        name: String,
        sizes: Vec<i64>,
        kind: Kind,
    },
    Other(Value<'static>),
}

/// Launches a kernel that has a backward kernel.
pub(super) fn launch(kernel: &Kernel, backward: &Arc<Backward>, args: &[Arg<'_>]) -> Result<()> {
    let (signature, host) = (
        kernel.signature(),
        Tch {
            kernel: kernel.signature().name(),
        },
    );
    let tensors = signature.passed().zip(args).enumerate();
    let tensors: Vec<_> = tensors
        .filter_map(|(at, (param, arg))| Some((at, param, param.tensor()?, arg.tensor()?)))
        .collect();
    let is_tracked = |tensor| describe(tensor, false).flags.contains(TensorFlags::TRACKED);
    let (outputs, others): (Vec<_>, Vec<_>) = tensors.iter().partition(|it| it.2.access.writes());
    let inputs: Vec<_> = others
        .into_iter()
        .filter(|it: &&(_, _, _, _)| is_tracked(it.3))
        .collect();
    if inputs.is_empty() {
        return kernel.launch_untracked(args);
    }
    if let Some((_, param, ..)) = inputs
        .iter()
        .find(|it| !backward.roles.contains(&Role::Gradient(it.0)))
    {
        let found = format!(
            "one that does: `{}` has no `grad_{}`",
            backward.kernel.signature().name(),
            param.name
        );
        return Err(host.refusal(Some(param), "a tensor that does not require grad", &found));
    }
    for &(_, param, ty, output) in &tensors {
        let mut named = tensors
            .iter()
            .filter(|it| Some(&it.1.name) == ty.may_be.as_ref());
        if named
            .any(|it| describe(it.3, false).is_same(&describe(output, false)) && output.numel() > 0)
        {
            let found = "its input, which the backward pass needs as it was";
            return Err(host.refusal(
                Some(param),
                "an output of its own while autograd records",
                found,
            ));
        }
    }
    tch::no_grad(|| kernel.launch_untracked(args))?;

    let argument = |(at, param): (usize, &Param)| {
        let arg = args.get(at).unwrap_or(&Arg::Absent);
        Ok(match arg.tensor() {
            Some(tensor) => Argument::Tensor {
                name: param.name.clone(),
                sizes: tensor.size(),
                // Only a tensor that has a gradient needs its kind, and tch knows all of those.
                kind: tensor.f_kind().unwrap_or(Kind::Uint8),
            },
            None => Argument::Other(arg.plain().or_default(param)),
        })
    };
    let saved: Vec<_> = tensors
        .iter()
        .filter(|it| backward.roles.contains(&Role::Kept(it.0)))
        .collect();
    let [outputs, inputs, saved]: [(Vec<_>, Vec<_>); 3] = [outputs, inputs, saved]
        .map(|list| list.iter().map(|it| (it.0, it.3.as_ptr() as usize)).unzip());
    let pass = Pass {
        backward: backward.clone(),
        kernel: signature.name().to_owned(),
        arguments: signature
            .passed()
            .enumerate()
            .map(argument)
            .collect::<Result<_>>()?,
        outputs: outputs.0,
        inputs: inputs.0,
        saved: saved.0,
    };
    let pass = autograd::Pass(Box::new(move |saved, incoming, needed| {
        // SAFETY: the shim passes live tensors.
        unsafe { pass.run(saved, incoming, needed) }.map_err(|error| error.to_string())
    }));
    // SAFETY: the arguments borrow the tensors.
    unsafe { autograd::set_history(&outputs.1, &inputs.1, &saved.1, Box::new(pass)) }
        .during("record the launch for autograd")
}

impl Pass {
    /// # Safety
    /// Each address must be 0 or that of a live `at::Tensor`.
    unsafe fn run(&self, saved: &[usize], incoming: &[usize], needed: &[u8]) -> Result<Vec<usize>> {
        let find = |indices: &[usize], addresses: &[usize], at| {
            let address = addresses[indices.iter().position(|it| *it == at)?];
            // SAFETY: the caller's condition.
            (address != 0).then(|| unsafe { Tensor::clone_from_ptr(address as *mut _) })
        };
        let Backward { kernel, roles } = &*self.backward;
        for (&at, _) in self
            .outputs
            .iter()
            .zip(incoming)
            .filter(|(_, address)| **address != 0)
        {
            if let (Argument::Tensor { name, .. }, false) =
                (&self.arguments[at], roles.contains(&Role::Incoming(at)))
            {
                let why = format!(
                    "`{name}` has a gradient, but `{}` takes no `grad_{name}`",
                    kernel.signature().name()
                );
                return Err(Error::invalid(&self.kernel, why));
            }
        }
        let mut tensors = Vec::new();
        for (param, role) in kernel.signature().passed().zip(roles) {
            let (Some(ty), &(Role::Kept(at) | Role::Incoming(at) | Role::Gradient(at))) =
                (param.tensor(), role)
            else {
                tensors.push(None);
                continue;
            };
            let Argument::Tensor { sizes, kind, .. } = &self.arguments[at] else {
                tensors.push(None);
                continue;
            };
            let own = float_kind(ty.dtype).filter(|_| param.type_param.is_none());
            let new = |kind| kernel.xpu().empty(sizes, kind);
            let is_needed = self.inputs.iter().zip(needed).any(|it| it == (&at, &1));
            let tensor = match role {
                Role::Kept(_) => find(&self.saved, saved, at),
                Role::Incoming(_) => match find(&self.outputs, incoming, at) {
                    None if !ty.optional => Some(new(*kind)?.f_zero_()?),
                    given => given,
                },
                _ => (is_needed || !ty.optional)
                    .then(|| new(own.unwrap_or(*kind)))
                    .transpose()?,
            };
            // Autograd passes expanded and shifted views.
            let fit = |tensor: Tensor| {
                let info = describe(&tensor, false);
                let may_stride = ty.strides.is_some() && matches!(role, Role::Kept(_));
                let is_lazy = info
                    .flags
                    .intersects(TensorFlags::NEGATED | TensorFlags::CONJUGATED);
                if info.address.is_multiple_of(ty.alignment)
                    && !is_lazy
                    && (may_stride || tensor.is_contiguous())
                {
                    return Ok::<_, Error>(tensor);
                }
                let mut copy = new(tensor.f_kind()?)?;
                copy.f_copy_(&tensor)?;
                Ok(copy)
            };
            tensors.push(tensor.map(fit).transpose()?);
        }
        let args = tensors
            .iter_mut()
            .zip(roles)
            .map(|(tensor, role)| match (tensor, role) {
                (Some(tensor), Role::Gradient(_)) => Arg::Write(tensor),
                (Some(tensor), _) => Arg::Read(tensor),
                (None, &Role::Kept(at)) => match self.arguments[at] {
                    Argument::Other(Value::Int(value)) => Arg::Int(value),
                    Argument::Other(Value::Float(value)) => Arg::Float(value),
                    Argument::Other(Value::Bool(value)) => Arg::Bool(value),
                    _ => Arg::Absent,
                },
                (None, _) => Arg::Absent,
            });
        kernel.launch(&Vec::from_iter(args))?;
        let gradient = |&at: &usize| {
            let tensor = tensors[roles.iter().position(|it| *it == Role::Gradient(at))?].take()?;
            Some(ManuallyDrop::new(tensor).as_ptr() as usize)
        };
        Ok(self
            .inputs
            .iter()
            .map(gradient)
            .map(Option::unwrap_or_default)
            .collect())
    }
}

fn float_kind(dtype: DType) -> Option<Kind> {
    Some(match dtype {
        DType::F16 => Kind::Half,
        DType::BF16 => Kind::BFloat16,
        DType::F32 => Kind::Float,
        DType::F64 => Kind::Double,
        _ => return None,
    })
}
