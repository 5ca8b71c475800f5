//! The signature of a kernel that has no dispatcher, and so says its range itself.

use std::str::FromStr;

use super::parser::{self, Form, Parsed};
use super::{
    Bindings, Expr, MAX_PARAMS, Member, Op, Param, ParamKind, ScalarType, Signature,
    SignatureError, resolve,
};

/// A kernel's own parameters, with its range in work-items and, if it matters, its work-group:
///
/// ```
/// # use tch_xpu_abi::signature::DeviceSignature;
/// let signature: DeviceSignature =
///     "twice(x: InOut<f32, [n]>, n: i32) over [(n + 63) / 64 * 64] by [64]".parse()?;
/// assert_eq!(signature.params().len(), 2);
/// # Ok::<(), tch_xpu_abi::signature::SignatureError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceSignature {
    dispatcher: Signature,
    arity: usize,
    global: Vec<Expr>,
    local: Vec<Expr>,
}

/// The range of one launch, in three dimensions, of which the last varies fastest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Range {
    /// The work-items; 1 in the leading dimensions that are not used.
    pub global: [usize; 3],
    /// Those of a work-group; all 0 if the device is to choose.
    pub local: [usize; 3],
}

impl DeviceSignature {
    /// The kernel's own parameters.
    pub fn params(&self) -> &[Param] {
        &self.dispatcher.params[..self.arity]
    }

    /// The signature that a dispatcher of this kernel would have. After the kernel's parameters it
    /// has the other extents that the range names, and the queue. Its conditions make the range valid.
    pub fn dispatcher(&self) -> &Signature {
        &self.dispatcher
    }

    /// The range for the dispatcher's arguments `words`. `None` only if they were not checked, and
    /// the range is invalid.
    pub fn range(&self, words: &[u64]) -> Option<Range> {
        let mut bindings = Bindings::default();
        for (param, &word) in self.dispatcher.params.iter().zip(words) {
            if let ParamKind::Derived { slot, .. }
            | ParamKind::Scalar {
                slot: Some(slot), ..
            } = param.kind
            {
                bindings.bind(slot, word as i64);
            }
        }
        let sizes = |extents: &[Expr]| {
            let mut sizes = [1; 3];
            for (size, extent) in sizes.iter_mut().rev().zip(extents.iter().rev()) {
                *size = extent.eval(&bindings)?.try_into().ok()?;
            }
            Some(sizes)
        };
        Some(Range {
            global: sizes(&self.global)?,
            local: match self.local.is_empty() {
                true => [0; 3],
                false => sizes(&self.local).filter(|sizes| !sizes.contains(&0))?,
            },
        })
    }
}

impl FromStr for DeviceSignature {
    type Err = SignatureError;

    fn from_str(text: &str) -> Result<Self, SignatureError> {
        let mut parsed = parser::parse(text, Form::Device)?;
        let Parsed {
            signature,
            param_offsets,
            global,
            local,
            ..
        } = &mut parsed;
        let (global, local) = (std::mem::take(global), std::mem::take(local));
        let arity = signature.params.len();
        if let Some(index) = (signature.params.iter()).position(|p| p.kind == ParamKind::Queue) {
            let message = "a bundle's kernel is device code, and takes no `queue`";
            return Err(SignatureError::new(text, param_offsets[index], message));
        }

        let in_extents = resolve::slots_in_tensors(signature);
        for slot in global.iter().chain(&local).flat_map(Expr::slots) {
            let name = signature.names[slot].clone();
            if in_extents.contains(&slot) && signature.params.iter().all(|p| p.name != name) {
                let (ty, slot) = (ScalarType::I64, None);
                let kind = ParamKind::Scalar { ty, slot };
                signature.params.push(Param::new(name, kind));
            }
        }
        signature.params.push(Param::new("queue", ParamKind::Queue));
        signature.members = (0..signature.params.len()).map(Member::Param).collect();
        if signature.params.len() > MAX_PARAMS {
            let most = MAX_PARAMS - (signature.params.len() - arity);
            let message = format!("a kernel with this range has at most {most} parameters");
            return Err(SignatureError::new(text, 0, message));
        }
        param_offsets.resize(signature.params.len(), 0);
        signature.conditions.extend(validity(&global, &local));
        let dispatcher = resolve::resolve(text, parsed)?;
        if let Some(added) = dispatcher.params[arity..].iter().find(|it| it.is_passed()) {
            return Err(SignatureError::new(
                text,
                0,
                resolve::underivable(&added.name),
            ));
        }
        Ok(Self {
            dispatcher,
            arity,
            global,
            local,
        })
    }
}

/// What makes a range valid, but for what always holds.
fn validity(global: &[Expr], local: &[Expr]) -> Vec<Expr> {
    let join = |op, left: &Expr, right| Expr::Binary(op, left.clone().into(), Box::new(right));
    let mut all: Vec<_> = (global.iter().map(|size| join(Op::Ge, size, Expr::Int(0)))).collect();
    for (size, group) in global.iter().zip(local) {
        let rest = join(Op::Rem, size, group.clone());
        all.push(join(Op::Gt, group, Expr::Int(0)));
        all.push(join(Op::Eq, &rest, Expr::Int(0)));
    }
    // DPC++ compiles kernels on the promise that every id fits an `int`.
    let items = (global.iter().cloned()).reduce(|all, size| join(Op::Mul, &all, size));
    all.extend(items.map(|items| join(Op::Le, &items, Expr::Int(i32::MAX.into()))));
    all.retain(|condition| condition.eval(&Bindings::default()) != Some(1));
    all
}
