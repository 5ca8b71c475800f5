// What one writes without tch-xpu: a pybind11 torch extension around the dispatcher of empty.cpp.
#include <dlfcn.h>

#include <climits>
#include <cmath>

#include <torch/extension.h>

extern "C" const char* nothing(const void* x, const void* w, void* y, int rows, int cols, float eps,
                               void* queue);

namespace {

void check(const at::Tensor& tensor, at::Device device, int64_t rank) {
  TORCH_CHECK(tensor.defined() && tensor.device() == device && tensor.layout() == at::kStrided);
  TORCH_CHECK(!tensor.is_nested() && !tensor._is_zerotensor() && tensor.is_contiguous());
  TORCH_CHECK(!tensor.is_neg() && !tensor.is_conj() && !tensor._fw_grad(0).defined());
  TORCH_CHECK(!(tensor.requires_grad() && at::GradMode::is_enabled()));
  TORCH_CHECK(tensor.scalar_type() == at::kHalf && tensor.dim() == rank);
  TORCH_CHECK((tensor.storage_offset() + tensor.numel()) * 2UL <= tensor.storage().nbytes());
  TORCH_CHECK(reinterpret_cast<uintptr_t>(tensor.const_data_ptr()) % 16 == 0);
}

bool apart(const at::Tensor& a, const at::Tensor& b) {
  const auto *p = static_cast<const char*>(a.const_data_ptr()),
             *q = static_cast<const char*>(b.const_data_ptr());
  return p + a.nbytes() <= q || q + b.nbytes() <= p;
}

void* current_queue(at::Device device) {
  static const auto get = reinterpret_cast<int32_t (*)(int32_t, void**)>(
      dlsym(dlopen("libtorch_xpu.so", RTLD_LAZY | RTLD_NOLOAD) ?: RTLD_DEFAULT,
            "aoti_torch_get_current_xpu_stream"));
  void* queue = nullptr;
  TORCH_CHECK(get && get(device.index(), &queue) == 0);
  return queue;
}

// With `Whole` it also does the rest of what a launch of ours does.
template <bool Whole>
void launch(const at::Tensor& x, const at::Tensor& w, const at::Tensor& y, double eps) {
  const at::Device device = x.device();
  check(x, device, 2);
  check(w, device, 1);
  check(y, device, 2);
  const int64_t rows = x.size(0), cols = x.size(1);
  TORCH_CHECK(w.size(0) == cols && y.sizes() == x.sizes() && rows <= INT_MAX && cols <= INT_MAX);
  TORCH_CHECK(device.is_xpu() && !y.requires_grad() && apart(y, x) && apart(y, w));
  TORCH_CHECK(std::isfinite(static_cast<float>(eps)) || !std::isfinite(eps));
  const auto call = [&] {
    const char* const failure = nothing(x.const_data_ptr(), w.const_data_ptr(), y.data_ptr(), rows,
                                        cols, eps, current_queue(device));
    TORCH_CHECK(!failure, failure);
  };
  if (!Whole)
    return call();
  y.unsafeGetTensorImpl()->bump_version();
  const c10::DeviceGuard guard(device);
  const auto* const backend = c10::impl::getDeviceGuardImpl(at::kXPU);
  const c10::Stream stream = backend->getStream(device);
  for (const at::Tensor* tensor : {&x, &w, &y})
    backend->recordDataPtrOnStream(tensor->storage().data_ptr(), stream);
  const py::gil_scoped_release unlocked;
  call();
}

// As a wheel's function, it allocates its result.
template <bool Whole> at::Tensor allocating(const at::Tensor& x, const at::Tensor& w, double eps) {
  at::Tensor y = at::empty(x.sizes(), x.options());
  launch<Whole>(x, w, y, eps);
  return y;
}

} // namespace

PYBIND11_MODULE(baseline, module) {
  module.def("checked", &launch<false>);
  module.def("whole", &launch<true>);
  module.def("allocating", &allocating<false>);
  module.def("function", &allocating<true>);
}
