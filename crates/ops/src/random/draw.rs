//! The host's half of the random backbone.

use tch_xpu::tch::{Device, Kind, Tensor};
use tch_xpu::{Arg, Error, Kernel, Result};

use super::Generator;
use crate::custom::Custom;
use crate::operand::scalar::Scalar;
use crate::operand::strided::Strided;
use crate::plan::layout::Layout;
use crate::plan::shared::RandomPlan;
use crate::plan::{Code, Target, parameters};
use crate::verdict::{Failure, Verdict};

pub(super) const NOT_REPLAYED: &str = "each replay would draw the same random numbers";

/// A dispatcher with all that it takes but the output.
pub(super) struct Draw<'a> {
    pub op: &'a str,
    pub kernel: &'a Kernel,
    pub selector: u32,
    pub parameters: &'a [Scalar],
    /// A tensor with a value for each element, and what its values must be.
    pub given: Option<(&'a Strided, &'a str)>,
}

impl Draw<'_> {
    pub(super) fn run(
        &self,
        generator: &mut Generator,
        out: &Strided,
        is_fresh: bool,
    ) -> Verdict<()> {
        let (op, given) = (self.op, self.given.map(|(given, _)| given));
        self.kernel.xpu().refuse_capture(op, NOT_REPLAYED)?;
        let parameters = parameters(op, self.parameters)?;
        out.require_distinct(op)?;
        let strides = given.unwrap_or(out).broadcast_strides(op, &out.sizes)?;
        // The kernel finds the output's own values through the output.
        let apart = given.filter(|given| !given.is_same(out));
        if let Some(given) = apart {
            given.require_on(op, out.placement)?;
            if given.meets(out) {
                let message = "wanted an input that is the output or lies apart, found an overlap";
                return Err(Error::invalid(op, message).into());
            }
        }
        let Generator { seed, offset } = *generator;
        generator.advance();

        let pieces = Layout::new(&out.sizes, [&out.strides[..], &strides]).pieces();
        let mut target = Target::new(out, is_fresh && pieces.len() == 1);
        let refused = given.map(|_| self.kernel.xpu().empty([], Kind::Int));
        let mut refused = refused.transpose()?;
        for walk in pieces {
            let plan = RandomPlan {
                walk,
                parameters,
                seed,
                offset,
                selector: self.selector,
                result: Code::of(out.kind),
                given: Code::of(given.unwrap_or(out).kind),
            };
            let ([fresh, kept], input) = (target.args(), apart.map(|given| &given.bytes).into());
            let args = [
                fresh,
                kept,
                input,
                refused.as_mut().into(),
                Arg::from(&plan),
            ];
            self.kernel.launch(&args)?;
            if let (Some(refused), Some((_, wanted))) = (&refused, self.given)
                && refused.f_to_device(Device::Cpu)?.f_int64_value(&[])? != 0
            {
                let message = format!("wanted {wanted}, found another value");
                return Err(Failure::out_of_range(op, message));
            }
        }
        Ok(())
    }
}

impl Custom {
    /// Fills `x` by a `TCH_XPU_RANDOM`, with up to eight `parameters`. A `Conditional` functor needs
    /// a `given` tensor, which broadcasts to `x`; the call then waits for the kernel's verdict on it.
    pub fn random_(
        &self,
        x: &mut Tensor,
        given: Option<&Tensor>,
        parameters: &[Scalar],
        generator: &mut Generator,
    ) -> Result<()> {
        let op = self.name();
        let given = given
            .map(|given| Strided::differentiable(op, given))
            .transpose()?;
        let draw = Draw {
            op,
            kernel: self.kernel("random")?,
            selector: 0,
            parameters,
            given: given
                .as_ref()
                .map(|given| (given, "values that the functor accepts")),
        };
        Ok(draw.run(generator, &self.operand(x)?, false)?)
    }
}
