//! The way to `host.py`, and so to torch and to the package's exceptions.

use std::sync::OnceLock;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::PyModule;
use tch_xpu::Error;
use tch_xpu::checked::{Fault, SourceLine};

use crate::direct::Direct;

static TORCH: OnceLock<Torch> = OnceLock::new();

pub struct Torch {
    module: Py<PyModule>,
    pub direct: Option<Direct>,
    /// `getsignal`, and the handler that raises `KeyboardInterrupt`.
    pub interrupt_handlers: [Py<PyAny>; 2],
}

/// Gives the extension its `host.py`. Returns whether it calls libtorch directly.
#[pyfunction]
pub fn attach(module: Bound<'_, PyModule>) -> PyResult<bool> {
    // The wrapper in `signal` takes a microsecond.
    let signal = module.py().import("_signal")?;
    let of_signal = |name| signal.getattr(name).map(Bound::unbind);
    let torch = Torch {
        interrupt_handlers: [of_signal("getsignal")?, of_signal("default_int_handler")?],
        direct: Direct::find(&module)?,
        module: module.unbind(),
    };
    Ok(TORCH.get_or_init(|| torch).direct.is_some())
}

/// For `atexit`: Python frees its objects before the process's own handlers run.
#[pyfunction]
pub fn wait_for_launches(py: Python<'_>) {
    py.detach(|| tch_xpu::host::wait_for_launches());
}

impl Torch {
    #[inline]
    pub fn get() -> PyResult<&'static Self> {
        TORCH
            .get()
            .ok_or_else(|| PyRuntimeError::new_err("the extension has not been attached"))
    }

    pub fn module<'py>(&self, py: Python<'py>) -> &Bound<'py, PyModule> {
        self.module.bind(py)
    }
}

/// A Python exception, which an [`Error`] becomes too.
pub struct Raised(PyErr);

pub type Result<T> = std::result::Result<T, Raised>;

impl From<PyErr> for Raised {
    fn from(error: PyErr) -> Self {
        Self(error)
    }
}

impl From<Raised> for PyErr {
    fn from(Raised(error): Raised) -> Self {
        error
    }
}

impl From<Error> for Raised {
    #[cold]
    fn from(error: Error) -> Self {
        // If Ctrl-C has stopped the launch, then its own exception is the one to raise.
        let made = Python::attach(|py| {
            py.check_signals()?;
            exception(py, &error).map(PyErr::from_value)
        });
        Self(made.unwrap_or_else(|failure| failure))
    }
}

fn exception<'py>(py: Python<'py>, error: &Error) -> PyResult<Bound<'py, PyAny>> {
    let (errors, message) = (
        Torch::get()?.module(py).getattr("errors")?,
        error.to_string(),
    );
    let plain = |class| errors.call_method1(class, (&message,));
    match error {
        Error::Argument(e) => errors.call_method1(
            "ArgumentError",
            (&e.kernel, &e.argument, &e.wanted, &e.found),
        ),
        Error::Fault(first) => {
            let fault = |it: &Fault, text: String, more| {
                let lines = |all: &[SourceLine]| {
                    Vec::from_iter(all.iter().map(|at| (at.file.clone(), at.line)))
                };
                let facts = (it.count, lines(&it.lines), lines(&it.other_lines), it.seed);
                errors.call_method1(
                    "Fault",
                    (text, it.kind.to_string(), &it.argument, facts, more),
                )
            };
            let more = first.more.iter().map(|it| fault(it, it.text(), Vec::new()));
            fault(first, message, more.collect::<PyResult<_>>()?)
        }
        Error::Sampled { .. } => plain("Sampled"),
        Error::Kernel { .. } => plain("KernelError"),
        Error::Load { .. } => plain("LoadError"),
        Error::Signature(_) => plain("SignatureError"),
        Error::Device(_) | Error::Capture { .. } => plain("DeviceError"),
        _ => plain("Error"),
    }
}
