#include "tch-xpu-python/cpp/direct.h"

#include <memory>

#ifndef _WIN32
#include <dlfcn.h>
#endif

#include "tch-xpu-python/src/direct.rs.h"

namespace tch_xpu_python {
namespace {

// What the calling convention needs to know of torch's classes.
struct TensorImpl;
struct Tensor {
  TensorImpl* impl;
};
struct Stream {
  std::int8_t device_type, device_index;
  std::int64_t id;
};

using Status = std::int32_t;
template <class T> using Getter = Status (*)(Tensor*, T*);

struct {
  // torch's stable C interface.
  Getter<std::int32_t> device_type, device_index, layout, dtype;
  Getter<std::int64_t> rank, storage_size, storage_offset;
  Getter<const std::int64_t*> sizes, strides;
  Getter<bool> is_contiguous, is_defined;
  Getter<std::size_t> const_data, mutable_data;
  std::size_t (*element_size)(std::int32_t dtype);
  bool (*grad_mode)();
  Status (*current_stream)(std::int32_t device, Stream**);
  Status (*delete_stream)(Stream*);
  Status (*empty)(std::int64_t rank, const std::int64_t* sizes, const std::int64_t* strides,
                  std::int32_t dtype, std::int32_t device_type, std::int32_t device, Tensor**);
  Status (*delete_tensor)(Tensor*);
  std::int32_t cpu, xpu, strided;

  // C++ functions, for what that lacks. A name spells out its parameters, so a function that has
  // changed is not found.
  bool (*is_neg)(Tensor*);
  bool (*is_conj)(Tensor*);
  bool (*requires_grad)(TensorImpl*);
  Tensor* (*tangent)(TensorImpl*, std::uint64_t level, Tensor*);
  bool (*is_included)(std::uint16_t key);
  void (*bump_version)(Tensor*);
  void (*record_stream)(Tensor*, Stream);
  // It may be missing.
  std::size_t (*wrap)(Tensor*);
} torch;

} // namespace

bool bind_libtorch() noexcept {
#ifdef _WIN32
  return false; // MSVC has other names, and other conventions.
#else
  void* const library = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  const auto bind = [&]<class Function>(Function& function, const char* name) {
    return (function = reinterpret_cast<Function>(dlsym(library, name))) != nullptr;
  };
  const auto constant = [&](std::int32_t& value, const char* name) {
    std::int32_t (*get)();
    return bind(get, name) && (value = get(), true);
  };
  if (void* const python = dlopen("libtorch_python.so", RTLD_LAZY | RTLD_NOLOAD))
    torch.wrap = reinterpret_cast<decltype(torch.wrap)>(
        dlsym(python, "_Z16THPVariable_WrapRKN2at10TensorBaseE"));
  // Before 2.10 there is one function for both. It gives a copy-on-write input memory of its own.
  const char* const any_data = "aoti_torch_get_data_ptr";
  return library && bind(torch.device_type, "aoti_torch_get_device_type") &&
         bind(torch.device_index, "aoti_torch_get_device_index") &&
         bind(torch.layout, "aoti_torch_get_layout") && bind(torch.dtype, "aoti_torch_get_dtype") &&
         bind(torch.rank, "aoti_torch_get_dim") && bind(torch.sizes, "aoti_torch_get_sizes") &&
         bind(torch.strides, "aoti_torch_get_strides") &&
         bind(torch.storage_size, "aoti_torch_get_storage_size") &&
         bind(torch.storage_offset, "aoti_torch_get_storage_offset") &&
         bind(torch.is_contiguous, "aoti_torch_is_contiguous") &&
         bind(torch.is_defined, "aoti_torch_is_defined") &&
         (bind(torch.const_data, "torch_get_const_data_ptr") || bind(torch.const_data, any_data)) &&
         bind(torch.mutable_data, any_data) &&
         bind(torch.element_size, "aoti_torch_dtype_element_size") &&
         bind(torch.grad_mode, "aoti_torch_grad_mode_is_enabled") &&
         bind(torch.current_stream, "aoti_torch_get_current_stream") &&
         bind(torch.delete_stream, "aoti_torch_delete_stream") &&
         bind(torch.empty, "aoti_torch_empty_strided") &&
         bind(torch.delete_tensor, "aoti_torch_delete_tensor_object") &&
         constant(torch.cpu, "aoti_torch_device_type_cpu") &&
         constant(torch.xpu, "aoti_torch_device_type_xpu") &&
         constant(torch.strided, "aoti_torch_layout_strided") &&
         bind(torch.is_neg, "_ZN2at6native6is_negERKNS_6TensorE") &&
         bind(torch.is_conj, "_ZN2at6native7is_conjERKNS_6TensorE") &&
         bind(torch.requires_grad, "_ZNK3c1010TensorImpl13requires_gradEv") &&
         bind(torch.tangent, "_ZNK3c1010TensorImpl8_fw_gradEmRKN2at10TensorBaseE") &&
         bind(torch.is_included, "_ZN3c104impl28tls_is_dispatch_key_includedENS_11DispatchKeyE") &&
         bind(torch.bump_version, "_ZN5torch8autograd4impl12bump_versionERKN2at6TensorE") &&
         bind(torch.record_stream, "_ZN2at4_ops13record_stream4callERNS_6TensorEN3c106StreamE");
#endif
}

bool describe(std::size_t address, bool writes, bool strided, Ordinary& facts) noexcept try {
  auto* const tensor = reinterpret_cast<Tensor*>(address);
  std::int32_t device_type, layout;
  facts.device = -1;
  if (torch.device_type(tensor, &device_type) || torch.layout(tensor, &layout) ||
      layout != torch.strided)
    return false;
  if (device_type != torch.cpu &&
      (device_type != torch.xpu || torch.device_index(tensor, &facts.device)))
    return false;

  bool has_tangent;
  if (torch.is_neg(tensor) || torch.is_conj(tensor) ||
      (torch.requires_grad(tensor->impl) && (writes || torch.grad_mode())) ||
      torch.is_defined(torch.tangent(tensor->impl, 0, tensor), &has_tangent) || has_tangent)
    return false;

  bool contiguous;
  std::int64_t storage_size, offset;
  if (torch.sizes(tensor, &facts.sizes) || torch.rank(tensor, &facts.rank) ||
      (strided ? torch.strides(tensor, &facts.strides)
               : torch.is_contiguous(tensor, &contiguous) || !contiguous) ||
      torch.dtype(tensor, &facts.dtype) || torch.storage_size(tensor, &storage_size) ||
      torch.storage_offset(tensor, &offset))
    return false;
  std::size_t elements = 1;
  for (std::int64_t dimension = 0; dimension < facts.rank; ++dimension)
    elements *= facts.sizes[dimension];
  facts.address = 0;
  if (elements == 0)
    return true;
  if (strided) {
    elements = 1;
    for (std::int64_t dimension = 0; dimension < facts.rank; ++dimension)
      elements += (facts.sizes[dimension] - 1) * facts.strides[dimension];
  }
  const std::size_t size = torch.element_size(facts.dtype);
  return (offset + elements) * size <= static_cast<std::size_t>(storage_size) &&
         !(writes ? torch.mutable_data : torch.const_data)(tensor, &facts.address) &&
         facts.address > offset * size; // Else the storage's own address is null.
} catch (...) {
  return false;
}

bool is_included(const std::array<std::uint16_t, 3>& keys) noexcept {
  return torch.is_included(keys[0]) || torch.is_included(keys[1]) || torch.is_included(keys[2]);
}

bool bump_version(std::size_t tensor) noexcept try {
  torch.bump_version(reinterpret_cast<Tensor*>(tensor));
  return true;
} catch (...) {
  return false;
}

bool record_stream(std::size_t tensor, std::int32_t device, std::size_t queue) noexcept try {
  // A stream keeps its queue for good, so the last one is remembered.
  static thread_local struct {
    std::size_t queue;
    Stream stream;
  } last;
  if (last.queue != queue || last.stream.device_index != device) {
    Stream* current;
    if (torch.current_stream(device, &current))
      return false;
    const Stream stream = *current;
    torch.delete_stream(current);
    if (stream.device_type != torch.xpu || stream.device_index != device)
      return false;
    last = {queue, stream};
  }
  torch.record_stream(reinterpret_cast<Tensor*>(tensor), last.stream);
  return true;
} catch (...) {
  return false;
}

std::size_t allocate(const Ordinary& like, std::size_t& address) noexcept try {
  Tensor* made;
  if (!torch.wrap || torch.empty(like.rank, like.sizes, like.strides, like.dtype,
                                 like.device < 0 ? torch.cpu : torch.xpu, like.device, &made))
    return 0;
  const std::unique_ptr<Tensor, Status (*)(Tensor*)> owned(made, torch.delete_tensor);
  return torch.mutable_data(made, &address) ? 0 : torch.wrap(made);
} catch (...) {
  return 0;
}

} // namespace tch_xpu_python
