//! Launching on tch tensors.

use half::{bf16, f16};
use tch::Tensor;
use tch_xpu_abi::signature::{Param, ParamKind};

use super::describe::{borrow, describe};
use super::{Stream, StructRef, gradient};
use crate::device::Xpu;
use crate::error::{ArgumentError, During, Error, Result};
use crate::launch::{Host, Kernel, Operand, Value, launch, launch_unchecked};
use crate::sys::torch;

/// One argument of [`Kernel::launch`]. `.into()` makes one from a tensor, a scalar or an `Option`.
#[derive(Debug)]
#[non_exhaustive]
pub enum Arg<'a> {
    /// A tensor for an `In` parameter.
    Read(&'a Tensor),
    /// A tensor for an `Out` or `InOut` parameter.
    Write(&'a mut Tensor),
    /// No tensor for an `Option` parameter, or a scalar's default.
    Absent,
    /// An integer, which must fit its parameter.
    Int(i128),
    /// A float, which is rounded to its parameter's type.
    Float(f64),
    /// A `bool`.
    Bool(bool),
    /// A reference to a struct.
    Struct(StructRef<'a>),
}

impl Arg<'_> {
    #[inline(always)]
    pub(super) fn tensor(&self) -> Option<&Tensor> {
        match self {
            Self::Read(tensor) => Some(tensor),
            Self::Write(tensor) => Some(tensor),
            _ => None,
        }
    }

    /// The value of one that is no tensor.
    #[inline(always)]
    pub(super) fn plain(&self) -> Value<'static> {
        match *self {
            Self::Int(value) => Value::Int(value),
            Self::Float(value) => Value::Float(value),
            Self::Bool(value) => Value::Bool(value),
            Self::Struct(StructRef {
                address, layout, ..
            }) => Value::Struct { address, layout },
            _ => Value::Absent,
        }
    }
}

macro_rules! into_arg {
    ($variant:ident: $($from:ty),*) => {$(
        impl<'a> From<$from> for Arg<'a> {
            #[inline]
            fn from(value: $from) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

into_arg!(Read: &'a Tensor);
into_arg!(Write: &'a mut Tensor);
into_arg!(Int: i8, i16, i32, i64, i128, u8, u16, u32, u64);
into_arg!(Float: f16, bf16, f32, f64);
into_arg!(Bool: bool);

impl<'a, T: Into<Arg<'a>>> From<Option<T>> for Arg<'a> {
    #[inline]
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Absent, Into::into)
    }
}

impl Kernel {
    /// Checks the arguments, one for each of [`Signature::passed`](crate::Signature::passed), and
    /// launches on the thread's current stream. If all outputs are empty, nothing is launched.
    ///
    /// On a GPU it returns once the work is enqueued, and the tensors may then be dropped. On the
    /// CPU executor it returns once the work is done. During a [capture](Xpu::capture) it is
    /// recorded, and does not run. If it has a backward kernel, autograd records it.
    #[inline]
    pub fn launch(&self, args: &[Arg<'_>]) -> Result<()> {
        match &self.backward {
            Some(backward) => gradient::launch(self, backward, args),
            None => self.launch_untracked(args),
        }
    }

    /// Like [`Self::launch`], on `stream`.
    pub fn launch_on(&self, stream: &Stream, args: &[Arg<'_>]) -> Result<()> {
        if stream.xpu() != self.xpu() {
            let [wanted, found] =
                [self.xpu(), stream.xpu()].map(|it| format!("a stream of {}", it.placement()));
            let kernel = self.signature().name();
            return Err(Tch { kernel }.refusal(None, &wanted, &found));
        }
        stream.scope(|| self.launch(args))
    }

    pub(super) fn launch_untracked(&self, args: &[Arg<'_>]) -> Result<()> {
        let kernel = self.signature().name();
        launch(&Tch { kernel }, self.signature(), args.iter(), |_| Ok(self))
    }

    /// Launches without checking the tensors. `args` has one entry for every parameter but the
    /// queue: nothing is derived. The queue, the allocator and autograd are dealt with as in
    /// [`Self::launch`].
    ///
    /// # Safety
    /// The tensors must be on this kernel's device, and must hold whatever the dispatcher reads and
    /// writes when it is called with these arguments.
    pub unsafe fn launch_unchecked(&self, args: &[Arg<'_>]) -> Result<()> {
        let kernel = self.signature().name();
        // SAFETY: the caller's condition.
        unsafe { launch_unchecked(&Tch { kernel }, self, args.iter()) }
    }
}

/// The libtorch that tch links, for a launch of `kernel`.
pub(super) struct Tch<'a> {
    pub kernel: &'a str,
}

impl Tch<'_> {
    #[cold]
    pub fn refusal(&self, argument: Option<&Param>, wanted: &str, found: &str) -> Error {
        Error::Argument(Box::new(ArgumentError {
            kernel: self.kernel.to_owned(),
            argument: argument.map(|param| param.name.clone()),
            wanted: wanted.to_owned(),
            found: found.to_owned(),
        }))
    }
}

// SAFETY: the shim asks libtorch itself, and the launch's arguments borrow the tensors.
unsafe impl<'a> Host<'a> for Tch<'_> {
    type Argument = &'a Arg<'a>;
    type Tensor = *const torch::Tensor;
    type Error = Error;

    #[inline(always)]
    fn describe(
        &self,
        param: &Param,
        arg: &'a Arg<'a>,
        writes: bool,
    ) -> Result<(Value<'a>, Option<Self::Tensor>)> {
        let tensor: &Tensor = match *arg {
            Arg::Read(_) if writes => {
                return Err(self.refusal(Some(param), "`&mut Tensor`", "`&Tensor`"));
            }
            Arg::Read(tensor) => tensor,
            Arg::Write(ref tensor) => tensor,
            Arg::Struct(ref to)
                if !to.is_mut
                    && matches!(param.kind, ParamKind::Reference { writes: true, .. }) =>
            {
                return Err(self.refusal(Some(param), "`&mut`", "`&`"));
            }
            _ => return Ok((arg.plain(), None)),
        };
        Ok((
            Value::Tensor(describe(tensor, writes)),
            Some(borrow(tensor)),
        ))
    }

    #[inline]
    fn exchange_device(&self, device: i32) -> Result<i32> {
        torch::exchange_device(device).during("set the device")
    }

    #[inline]
    fn current_queue(&self, device: i32) -> Result<usize> {
        torch::current_queue(device).during("get PyTorch's queue")
    }

    #[inline]
    fn bump_version(&self, &tensor: &Self::Tensor) -> Result<()> {
        // SAFETY: an operand lives for as long as its launch.
        let bumped = torch::bump_version(unsafe { &*tensor });
        bumped.map_err(|error| self.refusal(None, "outputs that may be written", error.what()))
    }

    #[inline]
    fn record_stream(&self, &tensor: &Self::Tensor, device: i32, _: usize) -> Result<()> {
        // SAFETY: as above.
        torch::record_stream(unsafe { &*tensor }, device).during("record the stream")
    }

    fn with_scratch(
        &self,
        xpu: &Xpu,
        bytes: usize,
        launch: impl FnOnce(usize, Option<Self::Tensor>) -> Result<()>,
    ) -> Result<()> {
        let scratch = xpu.empty([bytes as i64], tch::Kind::Uint8)?;
        launch(describe(&scratch, true).address, Some(borrow(&scratch)))
    }

    #[inline]
    fn capture(
        &self,
        xpu: &Xpu,
        operands: &[Operand<Self::Tensor>],
        submit: impl FnOnce(usize) -> Result<()>,
    ) -> Option<Result<()>> {
        let graph = torch::capturing();
        // SAFETY: it is this thread's capture, and the operands are live.
        (!graph.is_null())
            .then(|| unsafe { super::graph::add(graph, self.kernel, xpu, operands, submit) })
    }
}
