//! The registration of `tch-xpu-ops`, for `tch_xpu_ops/_registration.py`.

#[pyo3::pymodule]
mod _aten {
    use std::collections::BTreeMap;

    use pyo3::exceptions::PyRuntimeError;
    use pyo3::prelude::*;

    #[pyfunction]
    fn register() -> PyResult<()> {
        // SAFETY: Python has no way to say `unsafe`. The public function states the condition, which
        // is that of `torch.library` too.
        unsafe { tch_xpu_ops::register() }.map_err(|why| PyRuntimeError::new_err(why.to_string()))
    }

    #[pyfunction]
    fn unregister() {
        tch_xpu_ops::unregister();
    }

    /// The handled, declined and failed calls of each operator.
    #[pyfunction]
    fn registered() -> BTreeMap<&'static str, (u64, u64, u64)> {
        let all = tch_xpu_ops::registered().into_iter();
        all.map(|(name, it)| (name, (it.handled, it.declined, it.failed)))
            .collect()
    }

    #[pyfunction]
    fn wait_for_launches(py: Python<'_>) {
        py.detach(|| tch_xpu::host::wait_for_launches());
    }
}
