//! The integer arithmetic of extents and conditions.

use std::fmt;

use super::MAX_NAMES;

/// An extent or a condition.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Expr {
    /// A literal.
    Int(i64),
    /// A name, with its index in [`Signature::names`](super::Signature::names).
    Name(String, usize),
    /// An operator with its left and right operand.
    Binary(Op, Box<Expr>, Box<Expr>),
}

/// A binary operator. Each means what it does in C, but overflow is an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Op {
    /// `||`
    Or,
    /// `&&`
    And,
    /// `==`
    Eq,
    /// `!=`
    Ne,
    /// `<`
    Lt,
    /// `<=`
    Le,
    /// `>`
    Gt,
    /// `>=`
    Ge,
    /// `+`
    Add,
    /// `-`
    Sub,
    /// `*`
    Mul,
    /// `/`, which rounds toward zero
    Div,
    /// `%`
    Rem,
}

/// Each operator with its spelling and precedence, in the order of [`Op`].
const OPERATORS: [(Op, &str, u8); 13] = [
    (Op::Or, "||", 1),
    (Op::And, "&&", 2),
    (Op::Eq, "==", COMPARISON),
    (Op::Ne, "!=", COMPARISON),
    (Op::Lt, "<", COMPARISON),
    (Op::Le, "<=", COMPARISON),
    (Op::Gt, ">", COMPARISON),
    (Op::Ge, ">=", COMPARISON),
    (Op::Add, "+", 4),
    (Op::Sub, "-", 4),
    (Op::Mul, "*", 5),
    (Op::Div, "/", 5),
    (Op::Rem, "%", 5),
];
const COMPARISON: u8 = 3;

impl Op {
    pub(super) fn from_symbol(symbol: &str) -> Option<Self> {
        OPERATORS
            .iter()
            .find(|entry| entry.1 == symbol)
            .map(|entry| entry.0)
    }

    pub(super) fn precedence(self) -> u8 {
        OPERATORS[self as usize].2
    }

    /// Whether its operands are truths, not integers.
    pub(super) fn joins_truths(self) -> bool {
        self.precedence() < COMPARISON
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(OPERATORS[*self as usize].1)
    }
}

/// The values that a signature's names have in one call.
#[derive(Clone, Debug, Default)]
pub struct Bindings {
    values: [i64; MAX_NAMES],
    bound: u32,
}

impl Bindings {
    /// The value of the name with this index, if it has one.
    #[inline]
    pub fn get(&self, slot: usize) -> Option<i64> {
        (self.bound >> slot & 1 == 1).then(|| self.values[slot])
    }

    /// Gives the name with this index a value, unless it has one, and returns the one it has.
    #[inline]
    pub fn bind(&mut self, slot: usize, value: i64) -> i64 {
        self.get(slot).unwrap_or_else(|| {
            self.set(slot, value);
            value
        })
    }

    /// Gives it a value, whether or not it has one.
    #[inline]
    pub fn set(&mut self, slot: usize, value: i64) {
        self.values[slot] = value;
        self.bound |= 1 << slot;
    }

    /// How many names have a value.
    #[inline]
    pub fn count(&self) -> usize {
        self.bound.count_ones() as usize
    }
}

impl Expr {
    /// Its value, with 1 for true and 0 for false. `None` if a name has no value, the arithmetic
    /// overflows, or it divides by zero.
    #[inline]
    pub fn eval(&self, bindings: &Bindings) -> Option<i64> {
        match self {
            Self::Int(value) => Some(*value),
            Self::Name(_, slot) => bindings.get(*slot),
            Self::Binary(op, left, right) => apply(*op, left, right, bindings),
        }
    }

    pub(super) fn is_truth(&self) -> bool {
        matches!(self, Self::Binary(op, ..) if op.precedence() <= COMPARISON)
    }

    /// The index of every name in it, once for each use.
    pub fn slots(&self) -> Vec<usize> {
        match self {
            Self::Int(_) => Vec::new(),
            Self::Name(_, slot) => vec![*slot],
            Self::Binary(_, left, right) => [left.slots(), right.slots()].concat(),
        }
    }

    /// Whether each name in it has a value.
    pub fn is_known(&self, bindings: &Bindings) -> bool {
        match self {
            Self::Int(_) => true,
            Self::Name(_, slot) => bindings.get(*slot).is_some(),
            Self::Binary(_, left, right) => left.is_known(bindings) && right.is_known(bindings),
        }
    }

    /// The only name without a value, if it occurs once and only under `+`, `-` and `*`.
    pub fn solvable_for(&self, bindings: &Bindings) -> Option<usize> {
        match self {
            Self::Name(_, slot) if bindings.get(*slot).is_none() => Some(*slot),
            Self::Binary(Op::Add | Op::Sub | Op::Mul, left, right) => {
                match (left.is_known(bindings), right.is_known(bindings)) {
                    (true, false) => right.solvable_for(bindings),
                    (false, true) => left.solvable_for(bindings),
                    _ => None,
                }
            }
            _ => None,
        }
    }

    /// The value that the name of [`Self::solvable_for`] needs for this to equal `total`. `None`
    /// if no value does, or if every value does.
    pub fn solve(&self, total: i64, bindings: &Bindings) -> Option<i64> {
        let Self::Binary(op, left, right) = self else {
            return (total >= 0).then_some(total);
        };
        let left_is_known = left.is_known(bindings);
        let (known, unknown) = if left_is_known {
            (left, right)
        } else {
            (right, left)
        };
        let known = known.eval(bindings)?;
        let rest = match op {
            Op::Add => total.checked_sub(known)?,
            Op::Sub if left_is_known => known.checked_sub(total)?,
            Op::Sub => total.checked_add(known)?,
            Op::Mul if total.checked_rem(known)? == 0 => total / known,
            _ => return None,
        };
        unknown.solve(rest, bindings)
    }
}

fn apply(op: Op, left: &Expr, right: &Expr, bindings: &Bindings) -> Option<i64> {
    let a = left.eval(bindings)?;
    let b = || right.eval(bindings);
    Some(match op {
        Op::Or => (a != 0 || b()? != 0).into(),
        Op::And => (a != 0 && b()? != 0).into(),
        Op::Eq => (a == b()?).into(),
        Op::Ne => (a != b()?).into(),
        Op::Lt => (a < b()?).into(),
        Op::Le => (a <= b()?).into(),
        Op::Gt => (a > b()?).into(),
        Op::Ge => (a >= b()?).into(),
        Op::Add => a.checked_add(b()?)?,
        Op::Sub => a.checked_sub(b()?)?,
        Op::Mul => a.checked_mul(b()?)?,
        Op::Div => a.checked_div(b()?)?,
        Op::Rem => a.checked_rem(b()?)?,
    })
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let operand = |expr: &Self, weakest: u8| match expr {
            Self::Binary(op, ..) if op.precedence() < weakest => format!("({expr})"),
            _ => expr.to_string(),
        };
        match self {
            Self::Int(value) => write!(f, "{value}"),
            Self::Name(name, _) => f.write_str(name),
            Self::Binary(op, left, right) => {
                let level = op.precedence();
                write!(
                    f,
                    "{} {op} {}",
                    operand(left, level),
                    operand(right, level + 1)
                )
            }
        }
    }
}
