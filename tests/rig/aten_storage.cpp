// The operators that a CPU fallback cannot stand in for: allocation, views and copies.
//
// Device memory is touched only through the current stream, as on a GPU. So work that goes to
// another queue shows up as stale data.
#include <ATen/Context.h>
#include <ATen/EmptyTensor.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/empty_strided.h>
#include <ATen/ops/unfold_native.h>
#include <ATen/ops/view_as_complex_native.h>
#include <ATen/ops/view_as_real_native.h>
#include <ATen/ops/view_native.h>
#include <c10/core/DeviceGuard.h>
#include <c10/xpu/XPUCachingAllocator.h>
#include <torch/library.h>

namespace at {
namespace {

constexpr DispatchKeySet xpu_keys(DispatchKey::XPU);

Allocator* allocator() {
  globalContext().lazyInitDevice(kXPU);
  return GetAllocator(kXPU);
}

void copy_in_stream(Device device, void* to, const void* from, std::size_t bytes) {
  if (bytes == 0)
    return;
  sycl::event copy = c10::xpu::getCurrentXPUStream(device.index()).queue().memcpy(to, from, bytes);
  // Twice: behind a host task, libsycl's first wait may return early.
  copy.wait();
  copy.wait_and_throw();
}

Tensor allocate(IntArrayRef sizes, std::optional<ScalarType> dtype, std::optional<Layout>,
                std::optional<Device> device, std::optional<bool>,
                std::optional<MemoryFormat> format) {
  const OptionalDeviceGuard guard(device);
  return detail::empty_generic(sizes, allocator(), xpu_keys, dtype_or_default(dtype), format);
}

Tensor allocate_strided(IntArrayRef sizes, IntArrayRef strides, std::optional<ScalarType> dtype,
                        std::optional<Layout>, std::optional<Device> device, std::optional<bool>) {
  const OptionalDeviceGuard guard(device);
  return detail::empty_strided_generic(sizes, strides, allocator(), xpu_keys,
                                       dtype_or_default(dtype));
}

// A CPU tensor whose storage is a copy of the bytes that `tensor` spans, gaps included.
Tensor download(const Tensor& tensor) {
  Tensor host = at::empty_strided(tensor.sizes(), tensor.strides(), tensor.options().device(kCPU));
  copy_in_stream(tensor.device(), host.data_ptr(), tensor.const_data_ptr(),
                 host.storage().nbytes());
  host._set_neg(tensor.is_neg());
  host._set_conj(tensor.is_conj());
  return host;
}

Tensor& copy(Tensor& to, const Tensor& from, bool non_blocking) {
  if (non_blocking && to.is_xpu() && to.is_contiguous() && from.is_contiguous() &&
      from.storage().allocator() == globalContext().getPinnedMemoryAllocator(kXPU) &&
      to.dtype() == from.dtype() && to.sizes() == from.sizes() && to.numel() != 0) {
    sycl::queue& queue = c10::xpu::getCurrentXPUStream(to.device().index()).queue();
    queue.memcpy(to.data_ptr(), from.const_data_ptr(), to.nbytes());
    // PyTorch's own allocator keeps the memory until an event after the copy.
    queue.submit([&](sycl::handler& handler) { handler.host_task([kept = from.storage()] {}); });
    return to;
  }
  const Tensor source = from.is_xpu() ? download(from) : from;
  if (!to.is_xpu())
    return to.copy_(source);
  const Tensor staged = download(to).copy_(source);
  copy_in_stream(to.device(), to.data_ptr(), staged.const_data_ptr(), staged.storage().nbytes());
  return to;
}

const Tensor& resize(const Tensor& tensor, IntArrayRef sizes, std::optional<MemoryFormat> format) {
  TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  if (impl.sizes() != sizes)
    impl.set_sizes_contiguous(sizes);
  if (format)
    impl.empty_tensor_restride(*format);
  const Storage& storage = tensor.storage();
  const std::size_t bytes =
      detail::computeStorageNbytes(sizes, impl.strides(), impl.itemsize(), impl.storage_offset());
  if (bytes > storage.nbytes()) {
    const DeviceGuard guard(tensor.device());
    DataPtr grown = allocator()->allocate(bytes);
    copy_in_stream(tensor.device(), grown.get(), storage.data(), storage.nbytes());
    storage.set_data_ptr_noswap(std::move(grown));
    storage.set_nbytes(bytes);
  }
  return tensor;
}

// How the fallback writes a result back.
Tensor resize_and_copy(const Tensor& from, const Tensor& to) {
  Tensor resized = to.resize_(from.sizes());
  return copy(resized, from, false);
}

void record_stream(Tensor& tensor, Stream stream) {
  c10::xpu::XPUCachingAllocator::recordStream(tensor.storage().data_ptr(),
                                              c10::xpu::XPUStream(stream));
}

} // namespace

TORCH_LIBRARY_IMPL(aten, XPU, library) {
  library.impl("empty.memory_format", allocate);
  library.impl("empty_strided", allocate_strided);
  library.impl("resize_", resize);
  library.impl("record_stream", record_stream);

  library.impl("copy_", copy);
  library.impl("_copy_from_and_resize", resize_and_copy);

  library.impl("view", native::view);
  library.impl("as_strided", native::as_strided_tensorimpl);
  library.impl("_reshape_alias", native::_reshape_alias);
  library.impl("unfold", native::unfold);
  library.impl("view_as_real", native::view_as_real);
  library.impl("view_as_complex", native::view_as_complex);
}

} // namespace at
