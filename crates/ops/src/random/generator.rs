//! The generator, and its draws under the names of tch's methods.

use tch_xpu::tch::{Kind, Tensor};
use tch_xpu::{Result, Xpu};

use super::distribution::Distribution::{
    self, Bernoulli, BernoulliEach, Integers, Normal, Uniform,
};
use super::draw::Draw;
use crate::family::family;
use crate::operand::strided::Strided;
use crate::plan::shared::RandomPlan;
use crate::verdict::Verdict;

family!("random": draw);

/// A source of random numbers, by Philox4x32-10. They are not torch's.
///
/// A value depends only on the seed, the offset and the element's row-major position: not on the
/// device, the strides or the number of threads. To repeat draws, keep a clone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Generator {
    /// Philox's key.
    pub seed: u64,
    /// The upper half of Philox's counter. Each draw, of whatever size, adds 1.
    pub offset: u64,
}

impl Generator {
    /// A generator at offset 0.
    pub const fn new(seed: u64) -> Self {
        Self { seed, offset: 0 }
    }

    /// A new tensor like `x`, of floats from `from` up to but never equal to `to`.
    pub fn uniform(&mut self, x: &Tensor, from: f64, to: f64) -> Result<Tensor> {
        self.like("uniform", &Strided::of("uniform", x)?, Uniform { from, to })
    }

    /// [`Self::uniform`] in place.
    pub fn uniform_(&mut self, x: &mut Tensor, from: f64, to: f64) -> Result<()> {
        self.overwrite("uniform_", x, Uniform { from, to })
    }

    /// Floats from 0 up to but never equal to 1.
    pub fn rand(&mut self, size: impl AsRef<[i64]>, options: (Kind, &Xpu)) -> Result<Tensor> {
        self.create(
            "rand",
            size.as_ref(),
            options,
            Uniform { from: 0.0, to: 1.0 },
        )
    }

    /// A new tensor like `x`, of normal floats. None is beyond 6.8 standard deviations.
    pub fn normal_functional(&mut self, x: &Tensor, mean: f64, std: f64) -> Result<Tensor> {
        self.like("normal", &Strided::of("normal", x)?, Normal { mean, std })
    }

    /// [`Self::normal_functional`] in place.
    pub fn normal_(&mut self, x: &mut Tensor, mean: f64, std: f64) -> Result<()> {
        self.overwrite("normal_", x, Normal { mean, std })
    }

    /// Standard normal floats.
    pub fn randn(&mut self, size: impl AsRef<[i64]>, options: (Kind, &Xpu)) -> Result<Tensor> {
        self.create(
            "randn",
            size.as_ref(),
            options,
            Normal {
                mean: 0.0,
                std: 1.0,
            },
        )
    }

    /// A new tensor like `p`, with 1 at each element's probability and else 0.
    ///
    /// On a GPU it waits for the result, to refuse a probability that is not from 0 to 1.
    pub fn bernoulli(&mut self, p: &Tensor) -> Result<Tensor> {
        let p = Strided::of("bernoulli", p)?;
        self.like("bernoulli", &p, BernoulliEach(&p))
    }

    /// [`Self::bernoulli`] into `x`, to whose shape `p` broadcasts. `p` may be `x` itself.
    pub fn bernoulli_(&mut self, x: &mut Tensor, p: &Tensor) -> Result<()> {
        Ok(self.bernoulli_each(x, p)?)
    }

    /// A new tensor like `x`, with 1 at the probability `p` and else 0.
    pub fn bernoulli_p(&mut self, x: &Tensor, p: f64) -> Result<Tensor> {
        self.like("bernoulli", &Strided::of("bernoulli", x)?, Bernoulli(p))
    }

    /// [`Self::bernoulli_p`] in place.
    pub fn bernoulli_float_(&mut self, x: &mut Tensor, p: f64) -> Result<()> {
        self.overwrite("bernoulli_", x, Bernoulli(p))
    }

    /// Integers from 0 to `high - 1`.
    pub fn randint(
        &mut self,
        high: i64,
        size: impl AsRef<[i64]>,
        options: (Kind, &Xpu),
    ) -> Result<Tensor> {
        self.randint_low(0, high, size, options)
    }

    /// Integers from `low` to `high - 1`, all of which the kind must have.
    pub fn randint_low(
        &mut self,
        low: i64,
        high: i64,
        size: impl AsRef<[i64]>,
        options: (Kind, &Xpu),
    ) -> Result<Tensor> {
        self.create("randint", size.as_ref(), options, Integers { low, high })
    }

    /// [`Self::randint_low`] in place.
    pub fn random_from_(&mut self, x: &mut Tensor, from: i64, to: i64) -> Result<()> {
        let (low, high) = (from, to);
        self.overwrite("random_", x, Integers { low, high })
    }

    /// [`Self::bernoulli_`], with the kind of its failure.
    pub(super) fn bernoulli_each(&mut self, x: &mut Tensor, p: &Tensor) -> Verdict<()> {
        const OP: &str = "bernoulli_";
        let (out, p) = (Strided::differentiable(OP, x)?, Strided::of(OP, p)?);
        self.sample(OP, &out, false, BernoulliEach(&p))
    }

    pub(super) fn advance(&mut self) {
        self.offset = self.offset.wrapping_add(1);
    }

    fn like(&mut self, op: &str, x: &Strided, from: Distribution<'_>) -> Result<Tensor> {
        self.create(op, &x.sizes, (x.kind, &x.xpu()?), from)
    }

    fn create(
        &mut self,
        op: &str,
        size: &[i64],
        (kind, xpu): (Kind, &Xpu),
        from: Distribution<'_>,
    ) -> Result<Tensor> {
        let (tensor, out) = Strided::empty(op, xpu, size, kind)?;
        self.sample(op, &out, true, from)?;
        Ok(tensor)
    }

    fn overwrite(&mut self, op: &str, x: &mut Tensor, from: Distribution<'_>) -> Result<()> {
        Ok(self.sample(op, &Strided::differentiable(op, x)?, false, from)?)
    }

    fn sample(
        &mut self,
        op: &str,
        out: &Strided,
        is_fresh: bool,
        from: Distribution<'_>,
    ) -> Verdict<()> {
        let (selector, parameters) = from.functor(op, out.kind)?;
        let draw = Draw {
            op,
            kernel: &LIB.on(&out.xpu()?)?.draw,
            selector,
            parameters: &parameters,
            given: from.given().map(|p| (p, "probabilities from 0 to 1")),
        };
        draw.run(self, out, is_fresh)
    }
}
