// Describes and places tensors, which tch cannot: it has no XPU device.
#include "tch-xpu/cpp/torch.h"

#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>

#include "tch-xpu/src/sys/torch.rs.h"

namespace tch_xpu {
namespace {

at::Device torch_device(std::int32_t device) {
  return device < 0 ? at::Device(at::kCPU)
                    : at::Device(at::kXPU, static_cast<at::DeviceIndex>(device));
}

// The address of the first element, or null if no memory holds the elements.
const char* first_element(const c10::TensorImpl& impl, bool contiguous, bool writes) {
  if (!impl.has_storage() || impl._is_zerotensor())
    return nullptr;
  const c10::Storage& storage = impl.unsafe_storage();
  // Asking to write gives a copy-on-write tensor memory of its own.
  const auto* base = static_cast<const char*>(writes ? storage.mutable_data() : storage.data());
  const std::size_t itemsize = impl.itemsize(), offset = impl.storage_offset() * itemsize;
  const bool fits = !contiguous || offset + impl.numel() * itemsize <= storage.nbytes();
  return base && fits ? base + offset : nullptr;
}

} // namespace

TensorFacts describe(const at::Tensor& tensor, bool writes) {
  TensorFacts facts{};
  facts.undefined = !tensor.defined();
  if (facts.undefined)
    return facts;
  const c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  const at::Device device = impl.device();
  facts.device_type = static_cast<std::int8_t>(device.type());
  facts.device_index = device.index();
  facts.scalar_type = static_cast<std::int8_t>(tensor.scalar_type());
  facts.not_strided = impl.layout() != at::kStrided || impl.is_nested();
  if (facts.not_strided)
    return facts;
  const at::IntArrayRef sizes = impl.sizes();
  facts.sizes = sizes.data();
  facts.rank = sizes.size();
  facts.not_contiguous = !impl.is_contiguous();
  facts.negated = impl.is_neg();
  facts.conjugated = impl.is_conj();
  facts.requires_grad = impl.requires_grad();
  if (impl.numel() != 0) {
    facts.address =
        reinterpret_cast<std::size_t>(first_element(impl, !facts.not_contiguous, writes));
    facts.no_memory = facts.address == 0;
  }
  return facts;
}

at::Tensor* to_device(const at::Tensor& tensor, std::int32_t device) {
  TORCH_CHECK(tensor.defined(), "the tensor is undefined");
  return new at::Tensor(tensor.to(torch_device(device)));
}

at::Tensor* empty_like_on(const at::Tensor& prototype, std::int32_t device) {
  return new at::Tensor(
      at::empty(prototype.sizes(), prototype.options().device(torch_device(device))));
}

} // namespace tch_xpu
