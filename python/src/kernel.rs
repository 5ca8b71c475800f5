//! The callable kernel.

use std::sync::OnceLock;

use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyTuple};
use tch_xpu::host::{Host, launch};
use tch_xpu::{Placement, Signature, Xpu};

use crate::direct::{self, placement};
use crate::host::{Argument, PythonHost};
use crate::library::Library;
use crate::torch::{Result, Torch};

/// The CPU, and each value that torch's 8-bit device index can have.
const DEVICES: usize = 1 + 128;

/// A dispatcher with its signature. Calling it checks the arguments and launches it.
#[pyclass(frozen, module = "tch_xpu")]
pub struct Kernel {
    library: Py<Library>,
    pub signature: Signature,
    pinned: Option<Placement>,
    /// How `pickle` makes it again.
    recipe: Py<PyAny>,
    loaded: Vec<OnceLock<Box<tch_xpu::Kernel>>>,
}

#[pymethods]
impl Kernel {
    /// `device` is an XPU index that PyTorch has initialised, or -1 for the CPU.
    #[new]
    fn new(
        library: Py<Library>,
        signature: &str,
        device: Option<i8>,
        recipe: Py<PyAny>,
    ) -> Result<Self> {
        Ok(Self {
            signature: library.get().signature(signature)?,
            library,
            recipe,
            pinned: device.map(|device| placement(device.into())),
            loaded: (0..DEVICES).map(|_| OnceLock::new()).collect(),
        })
    }

    #[pyo3(signature = (*args, **kwargs))]
    fn __call__(
        &self,
        args: &Bound<'_, PyTuple>,
        kwargs: Option<&Bound<'_, PyDict>>,
    ) -> Result<()> {
        let (torch, kernel) = (Torch::get()?, self.signature.name());
        let module = torch.module(args.py());
        if let Some(kwargs) = kwargs.filter(|kwargs| !kwargs.is_empty()) {
            let names = self
                .signature
                .passed()
                .map(|it| (&it.name, it.default.is_some()));
            let names = names.into_py_dict(args.py())?;
            let args = module.call_method1("in_order", (kernel, names, args, kwargs))?;
            return self.__call__(args.cast().map_err(PyErr::from)?, None);
        }
        self.launch(args.py(), torch, args.iter_borrowed().map(Argument::Object))
    }

    /// The name of its C function.
    #[getter]
    fn name(&self) -> &str {
        self.signature.name()
    }

    /// Its signature, in canonical form.
    #[getter]
    fn signature(&self) -> String {
        self.signature.to_string()
    }

    fn __reduce__(&self) -> &Py<PyAny> {
        &self.recipe
    }

    fn __copy__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __deepcopy__(this: Py<Self>, _memo: &Bound<'_, PyAny>) -> Py<Self> {
        this
    }

    fn __repr__(&self) -> String {
        format!("<kernel {}>", self.signature)
    }
}

impl Kernel {
    #[inline]
    pub fn launch<'a, 'py: 'a>(
        &self,
        py: Python<'py>,
        torch: &Torch,
        arguments: impl ExactSizeIterator<Item = Argument<'a, 'py>>,
    ) -> Result<()> {
        let host = PythonHost {
            torch,
            module: torch.module(py),
            kernel: self.signature.name(),
        };
        launch(&host, &self.signature, arguments, |first| {
            self.on(&host, self.pinned.or(first))
        })
    }

    /// The kernel for a device, which is loaded at its first launch there.
    #[inline]
    fn on(&self, host: &PythonHost<'_, '_>, device: Option<Placement>) -> Result<&tch_xpu::Kernel> {
        let index = match device {
            Some(device) => direct::device(device),
            None => host.module.call_method0("default_device")?.extract()?,
        };
        let slot = &self.loaded[(index + 1) as usize];
        if let Some(kernel) = slot.get() {
            return Ok(kernel);
        }
        let kernel = self.load(host, index)?;
        let kernel = slot.get_or_init(|| Box::new(kernel));
        // Loading is slow, and a launch sees only the Ctrl-C that comes while it runs.
        host.module.py().check_signals()?;
        Ok(kernel)
    }

    #[cold]
    fn load(&self, host: &PythonHost<'_, '_>, index: i32) -> Result<tch_xpu::Kernel> {
        if !host.module.call_method0("claim_runtime")?.is_truthy()? {
            tch_xpu::host::note_fork();
        }
        let queue = (index >= 0)
            .then(|| host.current_queue(index))
            .transpose()?;
        let xpu = host.module.py().detach(|| match queue {
            // SAFETY: a tensor is on this device, or `host.py` has put one there.
            Some(queue) => unsafe { Xpu::from_queue(index as u8, queue) },
            None => Xpu::cpu(),
        })?;
        self.library.get().load(host.module, xpu, &self.signature)
    }
}
