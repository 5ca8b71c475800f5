//! What the families' ATen kernels share: the forms of an operator, and when a call is declined.

use tch_xpu::tch::{TchError, Tensor};
use tch_xpu::{Error, Result, XpuTensor};
use tch_xpu_aten::{self as aten, Call, Registration, Results, Stop};

use crate::operand::scalar::Scalar;
use crate::operand::shapes::wrap_dim;
use crate::verdict::Failure;

/// A [`Stop`] for which `?` turns a function's refusal into a decline. PyTorch then computes what
/// the function does not cover, or gives its own error for what is wrong.
pub(crate) struct Exit(Stop);

pub(crate) type Outcome<T> = Result<T, Exit>;

impl From<Stop> for Exit {
    fn from(stop: Stop) -> Self {
        Self(stop)
    }
}

impl From<Error> for Exit {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid { .. } => Self(Stop::Decline),
            other => Self(other.into()),
        }
    }
}

/// A value out of range is not declined: PyTorch's kernel would end the process with a device assert.
impl From<Failure> for Exit {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::OutOfRange(Error::Invalid { message, .. }) => Self(Stop::Fail(message)),
            other => Error::from(other).into(),
        }
    }
}

impl From<TchError> for Exit {
    fn from(error: TchError) -> Self {
        Self(error.into())
    }
}

pub(crate) fn decline<T>() -> Outcome<T> {
    Err(Stop::Decline.into())
}

pub(crate) fn decline_unless(is_covered: bool) -> Outcome<()> {
    if is_covered { Ok(()) } else { decline() }
}

pub(crate) fn scalar(number: aten::Scalar) -> Scalar {
    match number {
        aten::Scalar::Bool(value) => Scalar::Bool(value),
        aten::Scalar::Int(value) => Scalar::Int(value),
        aten::Scalar::Float(value) => Scalar::Float(value),
    }
}

/// Gives an `out` argument its shape, and with that the strides of a new result, which leave no
/// gaps. One that has elements in another shape is left to PyTorch, which warns of it.
pub(crate) fn resize(out: &mut Tensor, shape: &[i64], strides: &[i64]) -> Outcome<()> {
    if out.size() != shape {
        decline_unless(out.numel() == 0)?;
        drop(out.f_resize_(shape)?);
        drop(out.f_as_strided_(shape, strides, None)?);
    }
    Ok(())
}

/// An order of dims in memory, from the outermost. PyTorch gives some results that of their inputs,
/// and TorchInductor counts on it. A function whose results are contiguous does the same if it gets
/// its inputs with their dims in that order, and its results are turned back.
pub(crate) struct Order(pub Vec<usize>);

impl Order {
    pub(crate) fn enter(&self, x: Tensor) -> Outcome<Tensor> {
        if self.0.is_sorted() {
            return Ok(x);
        }
        Ok(x.f_permute(Vec::from_iter(self.0.iter().map(|&dim| dim as i64)))?)
    }

    /// Where `dim` is in what [`Self::enter`] gives.
    pub(crate) fn place(&self, dim: i64) -> Outcome<i64> {
        if self.0.is_sorted() {
            return Ok(dim);
        }
        let dim = wrap_dim("permute", dim, self.0.len())?;
        Ok(self.0.iter().take_while(|&&other| other != dim).count() as i64)
    }

    pub(crate) fn leave(&self, result: Tensor) -> Outcome<Tensor> {
        if self.0.is_sorted() {
            return Ok(result);
        }
        let places = (0..self.0.len() as i64).map(|dim| self.place(dim));
        // `data` makes it a tensor of its own, which autograd does not take for a view.
        Ok(result
            .f_permute(places.collect::<Outcome<Vec<_>>>()?)?
            .f_data()?)
    }
}

/// Copies each result into the argument of its name. Operators differ in what they make of an `out`
/// of another kind, so that is left to PyTorch.
pub(crate) fn deliver<const N: usize>(
    call: &Call<'_>,
    results: [(&str, Tensor); N],
) -> Outcome<()> {
    let mut copies = Vec::new();
    for (name, result) in results {
        let mut out: Tensor = call.arg(name)?;
        decline_unless((out.kind(), out.placement()?) == (result.kind(), result.placement()?))?;
        resize(&mut out, &result.size(), &result.stride())?;
        copies.push((out, result));
    }
    (copies.into_iter()).try_for_each(|(mut out, result)| Ok(out.f_copy_(&result)?))
}

/// The kernels that are registered.
pub(crate) struct Table(Vec<Registration>);

impl Table {
    pub(crate) const fn new() -> Self {
        Self(Vec::new())
    }

    pub(crate) fn registrations(&self) -> &[Registration] {
        &self.0
    }

    pub(crate) fn clear(&mut self) {
        self.0.drain(..).for_each(Registration::unregister);
    }

    pub(crate) fn add<R: Results>(
        &mut self,
        operator: &str,
        kernel: impl Fn(&Call<'_>) -> Outcome<R> + Send + Sync + 'static,
    ) -> Result<()> {
        let kernel = move |call: &Call<'_>| kernel(call).map_err(|Exit(stop)| stop);
        // SAFETY: only `register` fills a table, and its caller vouches for this.
        self.0.push(unsafe { aten::register(operator, kernel) }?);
        Ok(())
    }

    /// Adds the forms of an operator whose function makes a new tensor: the first name returns it,
    /// and each other copies it into `out`, or else into `self`.
    pub(crate) fn add_forms(
        &mut self,
        names: &[&str],
        function: impl Fn(&Call<'_>) -> Outcome<Tensor> + Copy + Send + Sync + 'static,
    ) -> Result<()> {
        self.add(names[0], function)?;
        names[1..].iter().try_for_each(|name| {
            self.add(name, move |call| {
                let result = function(call)?;
                if call.has("out") {
                    return deliver(call, [("out", result)]);
                }
                decline_unless(call.arg::<Tensor>("self")?.size() == result.size())?;
                deliver(call, [("self", result)])
            })
        })
    }
}
