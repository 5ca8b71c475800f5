//! The grammar of a signature, but for its parameters. What the names mean is left to `resolve`.

use std::ops::RangeInclusive;

use super::lexer::{Token, tokenize};
use super::{Expr, MAX_NAMES, Op, Param, Signature, SignatureError, TypeParam};

/// The most operands and parentheses in one expression. It bounds every recursion over one.
const MAX_TERMS: usize = 100;

pub(super) type Result<T> = std::result::Result<T, SignatureError>;

/// A signature in which every scalar still counts as passed, and where its parts stand.
pub(super) struct Parsed {
    pub signature: Signature,
    pub param_offsets: Vec<usize>,
    pub name_offsets: Vec<usize>,
    /// The sizes after `over` and after `by`.
    pub global: Vec<Expr>,
    pub local: Vec<Expr>,
}

/// What a signature describes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Dispatcher,
    /// A kernel itself, with its range.
    Device,
}

pub(super) struct Parser<'a> {
    text: &'a str,
    tokens: Vec<Token<'a>>,
    position: usize,
    names: Vec<Token<'a>>,
    terms: usize,
    pub form: Form,
    pub type_params: Vec<TypeParam>,
    /// Each with its offset.
    pub params: Vec<(usize, Param)>,
}

pub(super) fn parse(text: &str, form: Form) -> Result<Parsed> {
    let tokens = tokenize(text)?;
    Parser {
        text,
        tokens,
        position: 0,
        names: Vec::new(),
        terms: 0,
        form,
        type_params: Vec::new(),
        params: Vec::new(),
    }
    .signature()
}

impl<'a> Parser<'a> {
    fn signature(mut self) -> Result<Parsed> {
        let name = self.word("the kernel's name")?.text.to_owned();
        let form = self.form;
        if self.opens("<", "dtype parameters")? {
            self.list(">", Self::type_param)?;
        }
        self.expect("(")?;
        let members = self.list(")", |parser| parser.member(0))?;
        let (global, local) = match form {
            Form::Dispatcher => Default::default(),
            Form::Device => self.range()?,
        };
        let returns_status = matches!(form, Form::Dispatcher) && self.eat("->");
        if returns_status {
            self.expect("status")?;
        }
        let mut backward = None;
        if self.opens("backward", "backward kernel")? {
            self.expect("=")?;
            backward = Some(self.word("a kernel's name")?.text.to_owned());
        }
        let conditions = if self.eat("where") {
            self.list("", |parser| parser.whole_expr(true))?
        } else if self.peek().text.is_empty() {
            Vec::new()
        } else {
            return Err(self.wanted("`where` or the end"));
        };
        let (param_offsets, params) = self.params.into_iter().unzip();
        let (name_offsets, names) = self
            .names
            .iter()
            .map(|name| (name.offset, name.text.to_owned()))
            .unzip();
        let signature = Signature {
            name,
            type_params: self.type_params,
            params,
            members,
            returns_status,
            backward,
            conditions,
            names,
        };
        Ok(Parsed {
            signature,
            param_offsets,
            name_offsets,
            global,
            local,
        })
    }

    fn range(&mut self) -> Result<(Vec<Expr>, Vec<Expr>)> {
        if !self.eat("over") {
            return Err(self.wanted("a range, such as `over [n]`, or `over [1]` for a single task"));
        }
        let global = self.sizes(1..=3, "a range has 1 to 3 dimensions")?;
        let local = match (self.eat("by"), global.len()) {
            (true, n) => self.sizes(n..=n, "a work-group has as many dimensions as its range")?,
            (false, _) => Vec::new(),
        };
        Ok((global, local))
    }

    fn sizes(&mut self, count: RangeInclusive<usize>, rule: &str) -> Result<Vec<Expr>> {
        let start = self.peek();
        self.expect("[")?;
        let sizes = self.list("]", |parser| parser.whole_expr(false))?;
        if !count.contains(&sizes.len()) {
            return Err(self.error(start, rule));
        }
        Ok(sizes)
    }

    /// Consumes the `token` that begins a form which only a dispatcher may have.
    pub fn opens(&mut self, token: &str, what: &str) -> Result<bool> {
        if self.form == Form::Device && self.peek().text == token {
            return Err(self.error(self.peek(), format!("a bundle's kernel has no {what}")));
        }
        Ok(self.eat(token))
    }

    /// A condition if `truth`, else an extent.
    pub fn whole_expr(&mut self, truth: bool) -> Result<Expr> {
        let start = self.peek();
        self.terms = 0;
        let expr = self.expr(0)?;
        self.require_type(&expr, truth, start)?;
        Ok(expr)
    }

    fn expr(&mut self, weakest: u8) -> Result<Expr> {
        let start = self.peek();
        let mut left = self.operand()?;
        while let Some(op) =
            self.keyword(|text| Op::from_symbol(text).filter(|op| op.precedence() >= weakest))
        {
            let right_start = self.peek();
            let right = self.expr(op.precedence() + 1)?;
            self.require_type(&left, op.joins_truths(), start)?;
            self.require_type(&right, op.joins_truths(), right_start)?;
            left = Expr::Binary(op, Box::new(left), Box::new(right));
        }
        Ok(left)
    }

    fn operand(&mut self) -> Result<Expr> {
        let token = self.peek();
        self.terms += 1;
        if self.terms > MAX_TERMS {
            return Err(self.error(
                token,
                format!("an expression has at most {MAX_TERMS} terms"),
            ));
        }
        if self.eat("(") {
            let inner = self.expr(0)?;
            self.expect(")")?;
            return Ok(inner);
        }
        if self.eat("-") {
            return Ok(Expr::Int(-self.number()?));
        }
        if token.is_number() {
            return Ok(Expr::Int(self.number()?));
        }
        self.word("a name or an integer")?;
        let known = self.names.iter().position(|name| name.text == token.text);
        let slot = known.unwrap_or_else(|| {
            self.names.push(token);
            self.names.len() - 1
        });
        if slot >= MAX_NAMES {
            return Err(self.error(token, format!("a signature uses at most {MAX_NAMES} names")));
        }
        Ok(Expr::Name(token.text.to_owned(), slot))
    }

    fn require_type(&self, expr: &Expr, truth: bool, start: Token<'_>) -> Result<()> {
        if expr.is_truth() == truth {
            return Ok(());
        }
        let wanted = if truth { "a comparison" } else { "an integer" };
        Err(self.error(start, format!("wanted {wanted}, found `{expr}`")))
    }

    /// Items up to and including `close`, separated by commas. One may trail.
    pub fn list<T>(
        &mut self,
        close: &str,
        item: impl Fn(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self)?);
            if !self.eat(",") && self.peek().text != close {
                return Err(self.wanted(&format!("`,` or {}", quoted(close))));
            }
        }
        Ok(items)
    }

    pub fn number(&mut self) -> Result<i64> {
        let token = self.peek();
        self.keyword(|text| {
            text.replace('_', "")
                .parse()
                .ok()
                .filter(|_| token.is_number())
        })
        .ok_or_else(|| self.wanted("a decimal integer below 2^63"))
    }

    pub fn word(&mut self, wanted: &str) -> Result<Token<'a>> {
        let token = self.peek();
        self.keyword(|_| token.is_word().then_some(token))
            .ok_or_else(|| self.wanted(wanted))
    }

    /// Consumes the next token if `read` makes something of it. The end is never passed.
    pub fn keyword<T>(&mut self, read: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let value = read(self.peek().text)?;
        self.position = (self.position + 1).min(self.tokens.len() - 1);
        Some(value)
    }

    pub fn eat(&mut self, expected: &str) -> bool {
        self.keyword(|text| (text == expected).then_some(()))
            .is_some()
    }

    pub fn expect(&mut self, expected: &str) -> Result<()> {
        if self.eat(expected) {
            Ok(())
        } else {
            Err(self.wanted(&quoted(expected)))
        }
    }

    pub fn peek(&self) -> Token<'a> {
        self.tokens[self.position]
    }

    pub fn wanted(&self, what: &str) -> SignatureError {
        let token = self.peek();
        self.error(
            token,
            format!("wanted {what}, found {}", quoted(token.text)),
        )
    }

    pub fn error(&self, token: Token<'_>, message: impl Into<String>) -> SignatureError {
        SignatureError::new(self.text, token.offset, message)
    }
}

fn quoted(token: &str) -> String {
    if token.is_empty() {
        "the end".to_owned()
    } else {
        format!("`{token}`")
    }
}
