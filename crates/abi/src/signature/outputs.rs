//! What a call needs in order to allocate a kernel's outputs.

use super::resolve::expressions;
use super::{Bindings, Expr, Param, ParamKind, Signature};

/// What the arguments of an allocating call leave open. From [`Signature::outputs`].
#[derive(Clone, Debug)]
pub struct Outputs {
    /// The slots of the names that the caller must give, since no input does.
    pub sizes: Vec<usize>,
    /// Likewise, the names of dtype parameters.
    pub dtypes: Vec<String>,
    /// The names that have a value before any output exists.
    pub known: Bindings,
}

impl Param {
    /// Whether an allocating call makes it: an `Out` or a `Zeroed` that is no `Option`.
    pub fn is_allocated(&self) -> bool {
        matches!(&self.kind, ParamKind::Tensor(ty) if ty.access.is_output() && !ty.optional)
    }

    /// Whether it is a tensor that every allocating call is passed.
    pub fn is_input(&self) -> bool {
        matches!(&self.kind, ParamKind::Tensor(ty) if !ty.access.is_output() && !ty.optional)
    }
}

impl Signature {
    /// What its inputs do not tell of the tensors that are [allocated](Param::is_allocated).
    pub fn outputs(&self) -> Outputs {
        let inputs = self.passed().filter(|param| param.is_input());
        let allocated = self.passed().filter(|param| param.is_allocated());
        let (mut known, mut sizes) = (Bindings::default(), Vec::new());
        for param in self.passed() {
            if let ParamKind::Scalar {
                slot: Some(slot), ..
            } = param.kind
            {
                known.bind(slot, 0);
            }
        }
        let giving = expressions(inputs.clone());
        let extents = (allocated.clone().filter_map(Param::tensor)).flat_map(|ty| &ty.extents);
        let mut wanted = extents.flat_map(Expr::slots);
        loop {
            if let Some(slot) = giving.iter().find_map(|it| it.solvable_for(&known)) {
                known.bind(slot, 0);
            } else if let Some(slot) = wanted.find(|&slot| known.get(slot).is_none()) {
                known.bind(slot, 0);
                sizes.push(slot);
            } else {
                break;
            }
        }
        let is_open = |name: &&String| {
            let has_it = |param: &Param| param.type_param.as_ref() == Some(name);
            allocated.clone().any(has_it) && !inputs.clone().any(has_it)
        };
        let names = self.type_params.iter().map(|it| &it.name);
        let dtypes = names.filter(is_open).cloned().collect();
        Outputs {
            sizes,
            dtypes,
            known,
        }
    }
}
