// Describes and places tensors, which tch cannot: it has no XPU device.
#include "tch-xpu/cpp/torch.h"

#include <ATen/TracerMode.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <c10/core/GradMode.h>

#include "tch-xpu/cpp/torch_device.h"
#include "tch-xpu/src/sys/torch.rs.h"

namespace tch_xpu {
namespace {

// tch_xpu::host::TensorFlags
enum Flag : std::uint32_t {
  undefined = 1,
  not_strided = 1 << 1,
  no_memory = 1 << 2,
  not_contiguous = 1 << 3,
  negated = 1 << 4,
  conjugated = 1 << 5,
  requires_grad = 1 << 6,
  tracked = 1 << 7,
  traced = 1 << 8,
};

// The address of the first element, or null if no memory holds the elements.
const char* first_element(const c10::TensorImpl& impl, bool contiguous, bool writes) {
  const c10::Storage& storage = impl.unsafe_storage();
  if (!storage || impl._is_zerotensor())
    return nullptr;
  // Asking to write gives a copy-on-write tensor memory of its own.
  const auto* base = static_cast<const char*>(writes ? storage.mutable_data() : storage.data());
  const std::size_t itemsize = impl.itemsize(), offset = impl.storage_offset() * itemsize;
  std::size_t span = contiguous ? impl.numel() : 1;
  for (std::int64_t dim = 0; !contiguous && dim < impl.dim(); ++dim)
    span += (impl.size(dim) - 1) * impl.stride(dim);
  return base && offset + span * itemsize <= storage.nbytes() ? base + offset : nullptr;
}

} // namespace

TensorFacts describe(const at::Tensor& tensor, bool writes) noexcept {
  TensorFacts facts{};
  if (!tensor.defined()) {
    facts.flags = undefined;
    return facts;
  }
  try {
    const c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
    const at::Device device = impl.device();
    facts.device_type = static_cast<std::int8_t>(device.type());
    facts.device_index = device.index();
    facts.scalar_type = static_cast<std::int8_t>(tensor.scalar_type());
    if (impl.layout() != at::kStrided || impl.is_nested()) {
      facts.flags = not_strided;
      return facts;
    }
    const at::IntArrayRef sizes = impl.sizes();
    facts.sizes = sizes.data();
    facts.strides = impl.strides().data();
    facts.rank = sizes.size();
    const bool contiguous = impl.is_contiguous();
    facts.flags =
        !contiguous * not_contiguous | impl.is_neg() * negated | impl.is_conj() * conjugated;
    if (impl.requires_grad())
      facts.flags |= writes * requires_grad | c10::GradMode::is_enabled() * tracked;
    if (writes && at::tracer::impl::is_dispatch_enabled())
      facts.flags |= traced;
    if (impl.numel() != 0) {
      facts.address = reinterpret_cast<std::size_t>(first_element(impl, contiguous, writes));
      facts.flags |= (facts.address == 0) * no_memory;
    }
  } catch (...) {
    // Such as a wrapper or a symbolic tensor, which throws when asked for its data or sizes.
    facts.flags |= no_memory;
  }
  return facts;
}

void bump_version(const at::Tensor& tensor) { tensor.unsafeGetTensorImpl()->bump_version(); }

at::Tensor* to_device(const at::Tensor& tensor, std::int32_t device) {
  TORCH_CHECK(tensor.defined(), "the tensor is undefined");
  return new at::Tensor(tensor.to(torch_device(device)));
}

at::Tensor* empty_like_on(const at::Tensor& prototype, std::int32_t device) {
  return new at::Tensor(
      at::empty(prototype.sizes(), prototype.options().device(torch_device(device))));
}

at::Tensor* empty_on(rust::Slice<const std::int64_t> sizes, std::int8_t scalar_type,
                     std::int32_t device) {
  const auto options =
      at::dtype(static_cast<at::ScalarType>(scalar_type)).device(torch_device(device));
  return new at::Tensor(at::empty({sizes.data(), sizes.size()}, options));
}

} // namespace tch_xpu
