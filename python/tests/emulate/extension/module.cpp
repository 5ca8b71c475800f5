#include <Python.h>

#include <ATen/core/Tensor.h>
#include <torch/library.h>

at::Tensor twice(const at::Tensor& x);

TORCH_LIBRARY(doubling, library) {
  library.def("twice(Tensor x) -> Tensor");
  library.def("for_cpu(Tensor x) -> Tensor");
}
TORCH_LIBRARY_IMPL(doubling, XPU, library) { library.impl("twice", twice); }
TORCH_LIBRARY_IMPL(doubling, CPU, library) {
  library.impl("for_cpu", [](const at::Tensor& x) { return x; });
}

PyMODINIT_FUNC PyInit_doubling() {
  static PyModuleDef module = {PyModuleDef_HEAD_INIT, "doubling"};
  return PyModule_Create(&module);
}
