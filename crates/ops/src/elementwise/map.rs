//! The host's half of the elementwise backbone, on which `cat` and `masked_fill` run too.

use tch_xpu::tch::{Kind, Tensor};
use tch_xpu::{Arg, Kernel, Result, Xpu};

use super::input::Term;
use crate::operand::kinds::{holds, widest};
use crate::operand::scalar::Scalar;
use crate::operand::shapes::{memory_order, strides_in_order};
use crate::operand::strided::Strided;
use crate::plan::layout::Layout;
use crate::plan::shared::{MAX_INPUTS, MapPlan, Place, Source};
use crate::plan::{Code, Number, Target};

impl MapPlan {
    /// The same plan for a part of the output that begins `offset` elements in.
    pub(crate) fn shifted(mut self, offset: i64) -> Self {
        self.walk.origins[0] += offset;
        self
    }
}

/// One elementwise operation, on at most [`MAX_INPUTS`] terms.
pub(crate) struct Map<'a> {
    pub op: &'a str,
    pub terms: &'a [Term],
    /// The kind that the terms are converted to, and that the result is rounded to.
    pub common: Kind,
    /// A term that keeps the precision of the arithmetic, and is not rounded to `common`.
    pub exact: Option<usize>,
    /// For the dispatcher: which functor, and its parameter.
    pub selector: u32,
    pub parameter: Scalar,
}

impl<'a> Map<'a> {
    pub(crate) fn new(op: &'a str, terms: &'a [Term], common: Kind) -> Self {
        Self {
            op,
            terms,
            common,
            exact: None,
            selector: 0,
            parameter: Scalar::Int(0),
        }
    }

    /// The [`memory_order`] of a result of this shape.
    pub(crate) fn order(&self, shape: &[i64]) -> Result<Vec<usize>> {
        let strides = |tensor: &Strided| {
            let mut strides = tensor.broadcast_strides(self.op, shape)?;
            // A dim of size 1 that is not expanded has a say too.
            let dims = strides.iter_mut().zip(shape).rev();
            let dims = dims.zip(tensor.strides.iter().rev());
            (dims.filter(|((_, size), _)| **size == 1)).for_each(|((it, _), &own)| *it = own);
            Ok(strides)
        };
        let tensors = self.terms.iter().filter_map(Term::tensor);
        Ok(memory_order(
            shape,
            &tensors.map(strides).collect::<Result<Vec<_>>>()?,
        ))
    }

    /// A new tensor for the result, with its dims in memory as the terms have theirs.
    pub(crate) fn allocate(
        &self,
        xpu: &Xpu,
        shape: &[i64],
        kind: Kind,
    ) -> Result<(Tensor, Strided)> {
        let order = self.order(shape)?;
        let sizes: Vec<i64> = order.iter().map(|&dim| shape[dim]).collect();
        let (tensor, mut out) = Strided::empty(self.op, xpu, &sizes, kind)?;
        if order.is_sorted() {
            return Ok((tensor, out));
        }
        (out.sizes, out.strides) = (shape.to_vec(), strides_in_order(shape, &order));
        // `data` makes it a tensor of its own, which autograd does not take for a view.
        let permuted = tensor.f_as_strided(shape, &out.strides[..], None)?;
        Ok((permuted.f_data()?, out))
    }

    /// Writes every element of `out`. A term may have the very elements of `out`, unless that is
    /// fresh, but must not meet it otherwise.
    pub(crate) fn run(&self, kernel: &Kernel, out: &Strided, is_fresh: bool) -> Result<()> {
        let plans = self.plans(out, is_fresh)?;
        let mut target = Target::new(out, is_fresh && plans.len() == 1);
        for plan in &plans {
            let [a, b, c, d] = std::array::from_fn(|k| {
                let tensor = self.terms.get(k).and_then(Term::tensor);
                let passed = tensor.filter(|_| plan.sources[k].place == Place::Tensor);
                passed.map(|tensor| &tensor.bytes).into()
            });
            let [fresh, kept] = target.args();
            kernel.launch(&[fresh, kept, a, b, c, d, Arg::from(plan)])?;
        }
        Ok(())
    }

    /// [`Self::run`] for a casting copy, with a dispatcher that calls `ElementwiseCall::copy`.
    pub(crate) fn copy(
        op: &str,
        kernel: &Kernel,
        target: &Strided,
        source: &Strided,
        is_fresh: bool,
    ) -> Result<()> {
        let (target, source) = target.for_copy_of(source);
        let common = widest(source.kind);
        Map::new(op, &[Term::Tensor(source)], common).run(kernel, &target, is_fresh)
    }

    /// A plan for each launch that it takes.
    pub(crate) fn plans(&self, out: &Strided, is_fresh: bool) -> Result<Vec<MapPlan>> {
        let mut sources = [Source::default(); MAX_INPUTS];
        let mut strides: [Vec<i64>; MAX_INPUTS] = Default::default();
        strides.fill(vec![0; out.sizes.len()]);
        for (k, term) in self.terms.iter().enumerate() {
            let is_exact = self.exact == Some(k);
            if let Some(value) = term.constant(out.placement)? {
                sources[k].constant = if is_exact {
                    value
                } else {
                    value.cast(self.common)
                }
                .into();
            } else if let Term::Tensor(tensor) = term {
                tensor.require_on(self.op, out.placement)?;
                strides[k] = tensor.broadcast_strides(self.op, &out.sizes)?;
                let is_output = !is_fresh && tensor.is_same(out);
                sources[k] = Source {
                    constant: Number::default(),
                    place: if is_output {
                        Place::Output
                    } else {
                        Place::Tensor
                    },
                    kind: Code::of(tensor.kind),
                    narrowed: !is_exact && self.rounds(tensor.kind),
                };
            }
        }
        let [a, b, c, d] = &strides;
        let layout = Layout::any_order(&out.sizes, [&out.strides[..], a, b, c, d]);
        let plan = |walk| MapPlan {
            walk,
            sources,
            parameter: self.parameter.into(),
            selector: self.selector,
            arity: self.terms.len() as u8,
            common: Code::of(self.common),
            result: Code::of(out.kind),
            narrowed: out.kind != Kind::Bool && self.rounds(out.kind),
        };
        Ok(layout.pieces().into_iter().map(plan).collect())
    }

    /// Whether values of `kind` need rounding to `common`, beyond what computing in `float` or
    /// `int64_t` does to them.
    fn rounds(&self, kind: Kind) -> bool {
        !matches!(self.common, Kind::Float | Kind::Int64) && !holds(self.common, kind)
    }
}
