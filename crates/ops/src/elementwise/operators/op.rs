//! The elementwise operators as values, with torch's rules for each.

use tch_xpu::tch::{Kind, Tensor};
use tch_xpu::{Error, Result};

use super::{LIB, set_apart};
use crate::elementwise::input::{Input, Term, common_kind, common_shape, leader};
use crate::elementwise::map::Map;
use crate::operand::kinds::{can_cast, is_float};
use crate::operand::scalar::Scalar;
use crate::operand::strided::Strided;

/// An elementwise operator. It has every form that the named functions have, and the others: any
/// mixture of tensors and numbers, an `alpha`, and an existing output.
///
/// ```no_run
/// # use tch_xpu::tch::Tensor;
/// # use tch_xpu_ops::Op;
/// # fn step(weight: &Tensor, gradient: &Tensor) -> tch_xpu::Result<()> {
/// let descend = Op::Sub { alpha: 0.01.into() };
/// descend.apply_out(&mut weight.shallow_clone(), &[weight.into(), gradient.into()])
/// # }
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Op {
    /// `a + alpha * b`.
    Add {
        /// A float only if the result is one, and a bool only if the result is one.
        alpha: Scalar,
    },
    /// `a - alpha * b`, of anything but bools.
    Sub {
        /// As for [`Self::Add`].
        alpha: Scalar,
    },
    /// `a * b`.
    Mul,
    /// `a / b`, which is a float also for integers.
    Div,
    /// `-x`.
    Neg,
    /// `|x|`.
    Abs,
    /// `e` to the power of `x`, which is a float also for integers.
    Exp,
    /// `max(x, 0)`, and NaN for NaN.
    Relu,
    /// `a == b`.
    Eq,
    /// `a != b`.
    Ne,
    /// `a < b`.
    Lt,
    /// `a <= b`.
    Le,
    /// `a > b`.
    Gt,
    /// `a >= b`.
    Ge,
    /// Of a condition, `a` and `b`: `a` where the condition holds, else `b`.
    Where,
}

tch_xpu::structs!(pub(crate) "kernels/elementwise/elementwise.cpp": Selector;);

/// Whose rules say how a number meets 16-bit floats.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Rules {
    /// torch's CPU kernels round it to that kind first, but for a factor or a divisor.
    Cpu,
    /// Its XPU kernels keep it, and `alpha`, in `f32`.
    #[cfg_attr(not(feature = "aten"), expect(dead_code))]
    Xpu,
}

impl Op {
    /// The result as a new tensor, whose dims lie in memory in the order of the inputs'.
    pub fn apply(self, inputs: &[Input<'_>]) -> Result<Tensor> {
        self.apply_by(Rules::Cpu, inputs)
    }

    pub(crate) fn apply_by(self, rules: Rules, inputs: &[Input<'_>]) -> Result<Tensor> {
        let (op, terms) = (self.name(), self.terms(inputs)?);
        let (map, xpu) = (self.map(rules, &terms)?, leader(op, &terms)?.xpu()?);
        let (tensor, out) = map.allocate(&xpu, &common_shape(op, &terms)?, self.kind(&map))?;
        map.run(&LIB.on(&xpu)?.apply, &out, true)?;
        Ok(tensor)
    }

    /// Writes the result into `out`, which has its shape and a kind of no lower category. `out` may
    /// have any strides, and may be or overlap an input: the inputs count as read first.
    pub fn apply_out(self, out: &mut Tensor, inputs: &[Input<'_>]) -> Result<()> {
        self.apply_out_by(Rules::Cpu, out, inputs)
    }

    pub(crate) fn apply_out_by(
        self,
        rules: Rules,
        out: &mut Tensor,
        inputs: &[Input<'_>],
    ) -> Result<()> {
        let (op, mut terms) = (self.name(), self.terms(inputs)?);
        let out = Strided::differentiable(op, out)?;
        let (kind, shape) = (
            self.kind(&self.map(rules, &terms)?),
            common_shape(op, &terms)?,
        );
        if out.sizes != shape {
            let message = format!("wanted an output of shape {shape:?}, found {:?}", out.sizes);
            return Err(Error::invalid(op, message));
        }
        out.require_distinct(op)?;
        if !can_cast(kind, out.kind) {
            let message = format!(
                "wanted an output that can hold {kind:?}, found {:?}",
                out.kind
            );
            return Err(Error::invalid(op, message));
        }
        set_apart(op, &mut terms, &out)?;
        self.map(rules, &terms)?
            .run(&LIB.on(&out.xpu()?)?.apply, &out, false)
    }

    /// The shape and kind that the result would have. Nothing runs.
    pub fn result(self, inputs: &[Input<'_>]) -> Result<(Vec<i64>, Kind)> {
        let terms = self.terms(inputs)?;
        let kind = self.kind(&self.map(Rules::Cpu, &terms)?);
        Ok((common_shape(self.name(), &terms)?, kind))
    }

    /// The strides that a new result of this shape would have.
    #[cfg(feature = "aten")]
    pub(crate) fn strides(self, inputs: &[Input<'_>], shape: &[i64]) -> Result<Vec<i64>> {
        let order = self.map(Rules::Xpu, &self.terms(inputs)?)?.order(shape)?;
        Ok(crate::operand::shapes::strides_in_order(shape, &order))
    }

    fn facts(self) -> (&'static str, usize, Selector) {
        match self {
            Self::Add { .. } => ("add", 2, Selector::Add),
            Self::Sub { .. } => ("sub", 2, Selector::Add),
            Self::Mul => ("mul", 2, Selector::Mul),
            Self::Div => ("div", 2, Selector::Div),
            Self::Neg => ("neg", 1, Selector::Neg),
            Self::Abs => ("abs", 1, Selector::Abs),
            Self::Exp => ("exp", 1, Selector::Exp),
            Self::Relu => ("relu", 1, Selector::Relu),
            Self::Eq => ("eq", 2, Selector::Eq),
            Self::Ne => ("ne", 2, Selector::Ne),
            Self::Lt => ("lt", 2, Selector::Lt),
            Self::Le => ("le", 2, Selector::Le),
            Self::Gt => ("gt", 2, Selector::Gt),
            Self::Ge => ("ge", 2, Selector::Ge),
            // The dispatcher knows it by its arity, and reads no selector.
            Self::Where => ("where", 3, Selector::Add),
        }
    }

    fn name(self) -> &'static str {
        self.facts().0
    }

    fn compares(self) -> bool {
        use Op::{Eq, Ge, Gt, Le, Lt, Ne};
        matches!(self, Eq | Ne | Lt | Le | Gt | Ge)
    }

    fn kind(self, map: &Map<'_>) -> Kind {
        if self.compares() {
            Kind::Bool
        } else {
            map.common
        }
    }

    fn terms(self, inputs: &[Input<'_>]) -> Result<Vec<Term>> {
        let (op, arity, _) = self.facts();
        if inputs.len() != arity {
            let message = format!("wanted {arity} inputs, found {}", inputs.len());
            return Err(Error::invalid(op, message));
        }
        let term = |&input| Term::of(op, input, !self.compares());
        inputs.iter().map(term).collect()
    }

    fn map(self, rules: Rules, terms: &[Term]) -> Result<Map<'_>> {
        let (op, _, selector) = self.facts();
        let values = &terms[usize::from(self == Self::Where)..];
        let mut map = Map::new(op, terms, common_kind(values));
        map.selector = selector as u32;
        let has_bool = values.iter().any(|term| term.kind() == Kind::Bool);
        let keeps_f32 = rules == Rules::Xpu && is_float(map.common);
        let alpha_kind = if keeps_f32 { Kind::Float } else { map.common };
        match self {
            Self::Sub { .. } | Self::Neg | Self::Abs | Self::Relu if has_bool => {
                return Err(Error::invalid(op, "wanted numbers, found Bool"));
            }
            Self::Add { alpha } => map.parameter = check_alpha(op, alpha, alpha_kind)?,
            Self::Sub { alpha } => {
                map.parameter = match check_alpha(op, alpha, alpha_kind)? {
                    Scalar::Float(alpha) => Scalar::Float(-alpha),
                    alpha => Scalar::Int(alpha.to_i64().wrapping_neg()),
                };
            }
            Self::Div | Self::Exp if !is_float(map.common) => map.common = Kind::Float,
            // As in torch, a 16-bit float is scaled by a single value without rounding that first.
            Self::Mul | Self::Div if is_float(map.common) && is_single(&terms[1]) => {
                map.exact = Some(1);
            }
            Self::Where => check_where(op, terms, map.common)?,
            _ => {}
        }
        if keeps_f32 && matches!(self, Self::Add { .. } | Self::Sub { .. } | Self::Mul) {
            map.exact = terms.iter().position(Term::is_on_host);
        }
        Ok(map)
    }
}

fn is_single(term: &Term) -> bool {
    term.tensor().is_none_or(|x| x.numel() == 1)
}

fn check_alpha(op: &str, alpha: Scalar, kind: Kind) -> Result<Scalar> {
    match alpha {
        Scalar::Bool(_) if kind != Kind::Bool => {}
        Scalar::Float(_) if !is_float(kind) => {}
        _ => return alpha.checked(op, kind),
    }
    let message = format!("wanted an alpha that suits {kind:?}, found {alpha:?}");
    Err(Error::invalid(op, message))
}

fn check_where(op: &str, terms: &[Term], kind: Kind) -> Result<()> {
    let condition = terms[0].kind();
    if !matches!(condition, Kind::Bool | Kind::Uint8) {
        let message = format!("wanted a condition of Bool, found {condition:?}");
        return Err(Error::invalid(op, message));
    }
    // As in torch, a mask's -1e9 becomes an infinity in Half, but no other kind may overflow.
    let is_narrow = matches!(kind, Kind::Half | Kind::BFloat16);
    terms[1..].iter().try_for_each(|term| match term {
        Term::Number(number) if !is_narrow => number.checked(op, kind).map(drop),
        _ => Ok(()),
    })
}
