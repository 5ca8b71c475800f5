//! Writes the Python that works out the shapes of a kernel's outputs.
//!
//! It runs on torch's symbolic integers too, so it is also the operator's fake implementation. It
//! need not refuse a wrong call: the launch checks the inputs and these outputs together.
//!
//! In that code `a3` is the argument for parameter 3, `s3` its shape, and `n1` the name in slot 1.

use std::collections::BTreeSet;

use itertools::Itertools;
use tch_xpu_abi::signature::{Expr, Op, ParamKind, Signature, TensorType};

use super::names::literal;

/// Where a function gets the outputs that are no `Option`.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Allocating,
    /// Each that may be an input is that input.
    InPlace,
    /// The caller gives them.
    Into,
}

impl Form {
    /// The name of the input that stands for this output.
    pub fn input_for(self, ty: &TensorType) -> Option<&str> {
        ty.may_be.as_deref().filter(|_| self == Self::InPlace)
    }

    pub fn differs_for(self, signature: &Signature) -> bool {
        let mut tensors = signature.passed().filter_map(|param| param.tensor());
        tensors.any(|ty| self.input_for(ty).is_some())
    }
}

pub struct Shapes<'a> {
    signature: &'a Signature,
    /// The tensors that every call has, by parameter index.
    pub inputs: Vec<(usize, &'a TensorType)>,
    /// The tensors to allocate.
    pub outputs: Vec<(usize, &'a TensorType)>,
    /// In the order in which they can be computed.
    steps: Vec<Step>,
    /// The passed integers, which may be negative: each slot with its parameter.
    passed: Vec<(usize, usize)>,
}

/// How one name gets its value.
struct Step {
    slot: usize,
    /// The input that gives it and the expression; `None` if the caller must.
    from: Option<(usize, String)>,
    /// The names that the expression uses.
    uses: Vec<usize>,
}

impl<'a> Shapes<'a> {
    pub fn of(signature: &'a Signature, form: Form) -> Self {
        let params = signature.params().iter().enumerate();
        let tensors = params.filter_map(|(index, param)| match &param.kind {
            ParamKind::Tensor(ty) if !ty.optional && form.input_for(ty).is_none() => {
                Some((index, ty))
            }
            _ => None,
        });
        let (outputs, inputs) =
            tensors.partition(|(_, ty)| ty.access.is_output() && form != Form::Into);
        let params = signature.params().iter().enumerate();
        let passed = params.filter_map(|(index, param)| match param.kind {
            ParamKind::Scalar { slot, .. } => Some((slot?, index)),
            _ => None,
        });
        let mut shapes = Self {
            signature,
            inputs,
            outputs,
            steps: Vec::new(),
            passed: passed.collect(),
        };
        let extents = shapes.outputs.iter().flat_map(|(_, ty)| &ty.extents);
        for slot in extents.flat_map(Expr::slots).collect::<Vec<_>>() {
            while !shapes.knows(slot) {
                let step = shapes.next_step().unwrap_or(Step {
                    slot,
                    from: None,
                    uses: Vec::new(),
                });
                shapes.steps.push(step);
            }
        }
        if shapes.outputs.iter().any(|(_, ty)| ty.strides.is_some()) {
            while let Some(step) = shapes.next_step() {
                shapes.steps.push(step);
            }
        }
        shapes
    }

    /// The slots of the names that no input determines.
    pub fn given(&self) -> impl Iterator<Item = usize> {
        let given = self.steps.iter().filter(|step| step.from.is_none());
        given.map(|step| step.slot)
    }

    /// The statements that must run first, and then each output's shape, with its strides if it has
    /// some. One that the inputs leave open is `None`.
    pub fn python(&self) -> (Vec<String>, Vec<(String, Option<String>)>) {
        let (mut names, mut tensors) = (BTreeSet::new(), BTreeSet::new());
        let mut shapes = Vec::new();
        for (_, ty) in &self.outputs {
            let mut sizes: Vec<_> = ty.extents.iter().map(|it| self.size(it)).collect();
            // `[..rows, cols]` keeps the leading dimensions of an input with the same `..rows`.
            let is_like = |(_, input): &&(usize, &TensorType)| {
                ty.flattens && input.flattens && input.extents[0] == ty.extents[0]
            };
            let like = self.inputs.iter().find(is_like);
            if let Some((index, input)) = like {
                sizes[0] = format!("*{}", leading(*index, input));
                tensors.insert(*index);
            }
            let computed = ty.extents.iter().skip(like.iter().count());
            names.extend(computed.flat_map(Expr::slots));
            let comma = if sizes.len() == 1 { "," } else { "" };
            let mut stride =
                |expr: &Expr| match expr.slots().into_iter().all(|slot| self.knows(slot)) {
                    true => {
                        names.extend(expr.slots());
                        self.value(expr)
                    }
                    false => "None".to_owned(),
                };
            let strides = (ty.strides.as_ref())
                .map(|all| format!("[{}]", all.iter().map(&mut stride).join(", ")));
            shapes.push((format!("({}{comma})", sizes.join(", ")), strides));
        }

        let kernel = literal(self.signature.name());
        let mut statements = Vec::new();
        for Step { slot, from, uses } in self.steps.iter().rev() {
            match from {
                None => {
                    let name = literal(&self.signature.names()[*slot]);
                    statements.push(format!("_shapes.extent({kernel}, {name}, n{slot})"));
                }
                Some((index, expression)) if names.contains(slot) => {
                    statements.push(format!("n{slot} = {expression}"));
                    names.extend(uses);
                    tensors.insert(*index);
                }
                Some(_) => {}
            }
        }
        for &(slot, index) in self.passed.iter().filter(|(slot, _)| names.contains(slot)) {
            let name = literal(&self.signature.names()[slot]);
            statements.push(format!(
                "n{slot} = _shapes.integer({kernel}, {name}, a{index})"
            ));
        }
        for (index, ty) in self
            .inputs
            .iter()
            .rev()
            .filter(|(i, _)| tensors.contains(i))
        {
            let name = literal(&self.signature.params()[*index].name);
            let (text, rank) = (literal(ty.shape_text()), ty.extents.len());
            let flattens = if ty.flattens { "True" } else { "False" };
            statements.push(format!(
                "s{index} = _shapes.shape({kernel}, {name}, a{index}, {text}, {rank}, {flattens})"
            ));
        }
        statements.reverse();
        (statements, shapes)
    }

    fn knows(&self, slot: usize) -> bool {
        self.steps.iter().any(|step| step.slot == slot) || self.is_passed(slot)
    }

    fn is_passed(&self, slot: usize) -> bool {
        self.passed.iter().any(|it| it.0 == slot)
    }

    /// A name that an input's extent or stride gives. Bare names go first, as in the launch's checks.
    fn next_step(&self) -> Option<Step> {
        let extents = self.inputs.iter().flat_map(|&(index, ty)| {
            let extents = ty.extents.iter().enumerate();
            extents.map(move |(at, extent)| (index, extent, dimension(index, ty, at)))
        });
        let mut extents: Vec<_> = extents.collect();
        extents.sort_by_key(|(_, extent, _)| !matches!(extent, Expr::Name(..)));
        extents.extend(self.inputs.iter().flat_map(|&(index, ty)| {
            let (strides, count) = (ty.strides.iter().flatten().enumerate(), ty.extents.len());
            strides.map(move |(at, stride)| {
                (
                    index,
                    stride,
                    format!("_shapes.stride(a{index}, {at}, {count})"),
                )
            })
        }));
        extents.into_iter().find_map(|(index, extent, total)| {
            let (slot, expression) = self.solve(extent, total)?;
            Some(Step {
                slot,
                from: Some((index, expression)),
                uses: extent.slots(),
            })
        })
    }

    /// The one unknown name in `extent`, and its value if `extent` equals `total`.
    fn solve(&self, extent: &Expr, total: String) -> Option<(usize, String)> {
        let (op, left, right) = match extent {
            Expr::Name(_, slot) if !self.knows(*slot) => return Some((*slot, total)),
            Expr::Binary(op, left, right) => (*op, left, right),
            _ => return None,
        };
        let is_known = |side: &Expr| side.slots().into_iter().all(|slot| self.knows(slot));
        let (known, unknown) = match (is_known(left), is_known(right)) {
            (true, false) => (left, right),
            (false, true) => (right, left),
            _ => return None,
        };
        let rest = match op {
            Op::Add => format!("_shapes.or_zero({total} - {})", self.value(known)),
            Op::Sub if is_known(left) => {
                format!("_shapes.or_zero({} - {total})", self.value(known))
            }
            Op::Sub => format!("({total} + {})", self.value(known)),
            Op::Mul => self.divided(Op::Div, total, known),
            _ => return None,
        };
        self.solve(unknown, rest)
    }
}

/// The dimensions that a tensor's `..rows` stands for.
fn leading(index: usize, ty: &TensorType) -> String {
    match ty.extents.len() - 1 {
        0 => format!("s{index}"),
        rest => format!("s{index}[:-{rest}]"),
    }
}

/// What a tensor has for its extent number `at`.
fn dimension(index: usize, ty: &TensorType, at: usize) -> String {
    match (ty.flattens, at) {
        (false, _) => format!("s{index}[{at}]"),
        (true, 0) => format!("_math.prod({})", leading(index, ty)),
        (true, _) => format!("s{index}[-{}]", ty.extents.len() - at),
    }
}

impl Shapes<'_> {
    /// An extent as a size that torch can allocate.
    fn size(&self, extent: &Expr) -> String {
        match self.subtracts(extent) {
            true => format!("_shapes.or_zero({})", self.value(extent)),
            false => self.value(extent),
        }
    }

    /// Whether its value, or that of a part, can be negative.
    fn subtracts(&self, expr: &Expr) -> bool {
        match expr {
            Expr::Binary(op, left, right) => {
                *op == Op::Sub || self.subtracts(left) || self.subtracts(right)
            }
            Expr::Name(_, slot) => self.is_passed(*slot),
            _ => matches!(expr, Expr::Int(..0)),
        }
    }

    fn value(&self, expr: &Expr) -> String {
        match expr {
            Expr::Name(_, slot) => format!("n{slot}"),
            // Python rounds down and C toward zero, which differ only below zero.
            Expr::Binary(op @ (Op::Div | Op::Rem), left, right) if self.subtracts(expr) => {
                let function = if *op == Op::Div {
                    "quotient"
                } else {
                    "remainder"
                };
                format!(
                    "_shapes.{function}({}, {})",
                    self.value(left),
                    self.value(right)
                )
            }
            Expr::Binary(op @ (Op::Div | Op::Rem), left, right) => {
                self.divided(*op, self.value(left), right)
            }
            Expr::Binary(op, left, right) => {
                format!("({} {op} {})", self.value(left), self.value(right))
            }
            literal => literal.to_string(),
        }
    }

    /// `left` is not negative.
    fn divided(&self, op: Op, left: String, right: &Expr) -> String {
        match (op, right) {
            (Op::Div, Expr::Int(1..)) => format!("({left} // {right})"),
            (_, Expr::Int(1..)) => format!("({left} % {right})"),
            (Op::Div, _) => format!("_shapes.quotient({left}, {})", self.value(right)),
            _ => format!("_shapes.remainder({left}, {})", self.value(right)),
        }
    }
}
