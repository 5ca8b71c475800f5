// Runs torch's own operators on the CPU. The device's memory is the host's, so they get CPU tensors
// on the same bytes.

#include "device.hpp"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Context.h>
#include <ATen/EmptyTensor.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/is_set_to_native.h>
#include <ATen/ops/resize_native.h>
#include <ATen/ops/set_native.h>
#include <ATen/ops/unfold_native.h>
#include <ATen/ops/view_as_complex_native.h>
#include <ATen/ops/view_as_real_native.h>
#include <ATen/ops/view_native.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/DeviceGuard.h>
#include <torch/library.h>

#include <mutex>
#include <unordered_set>

namespace at {
namespace {

Allocator* allocator() {
  globalContext().lazyInitDevice(kXPU);
  return GetAllocator(kXPU);
}

Tensor allocate(IntArrayRef sizes, std::optional<ScalarType> dtype, std::optional<Layout>,
                std::optional<Device> device, std::optional<bool>,
                std::optional<MemoryFormat> format) {
  const OptionalDeviceGuard guard(device);
  return detail::empty_generic(sizes, allocator(), DispatchKeySet(DispatchKey::XPU),
                               dtype_or_default(dtype), format);
}

Tensor allocate_strided(IntArrayRef sizes, IntArrayRef strides, std::optional<ScalarType> dtype,
                        std::optional<Layout>, std::optional<Device> device, std::optional<bool>) {
  const OptionalDeviceGuard guard(device);
  return detail::empty_strided_generic(sizes, strides, allocator(),
                                       DispatchKeySet(DispatchKey::XPU), dtype_or_default(dtype));
}

/// The CPU's forms of these take new memory from the storage's own allocator.
const Tensor& resize(const Tensor& it, IntArrayRef sizes, std::optional<MemoryFormat> format) {
  const DeviceGuard guard(it.device());
  emulator::finish_stream(it.device().index());
  return native::resize_(it, sizes, format);
}

Tensor& set_storage(Tensor& it, Storage to, int64_t offset, IntArrayRef sizes,
                    IntArrayRef strides) {
  const DeviceGuard guard(it.device());
  return native::set_storage_cpu_(it, std::move(to), offset, sizes, strides);
}

Tensor& set_empty(Tensor& it) {
  return it.set_(allocate({0}, it.scalar_type(), {}, it.device(), {}, {}));
}

void lay_out_as(const Tensor& like, const Tensor& it) {
  it.unsafeGetTensorImpl()->set_sizes_and_strides(like.sizes(), like.strides(),
                                                  like.storage_offset());
}

/// A tensor like `like`, in other memory.
Tensor twin_in(Storage storage, const Tensor& like) {
  TORCH_CHECK_NOT_IMPLEMENTED(like.layout() == kStrided && !like.is_nested() &&
                                  !like.is_quantized(),
                              "the emulated XPU has only strided tensors");
  const DispatchKeySet keys(storage.device().is_xpu() ? DispatchKey::XPU : DispatchKey::CPU);
  Tensor twin = detail::make_tensor<TensorImpl>(std::move(storage), keys, like.dtype());
  lay_out_as(like, twin);
  twin._set_conj(like.is_conj());
  twin._set_neg(like.is_neg());
  return twin;
}

template <class Change> IValue each_tensor(const IValue& value, const Change& change) {
  if (value.isTensor())
    return value.toTensor().defined() ? change(value.toTensor()) : value;
  if (!value.isTensorList() && !value.isOptionalTensorList())
    return value;
  auto list = value.toList().copy();
  for (size_t i = 0; i < list.size(); i++)
    list.set(i, each_tensor(list.get(i), change));
  return list;
}

/// One call of an operator, with the CPU's twins of its tensors and storages.
class Twins {
public:
  explicit Twins(const c10::OperatorHandle& op) : op(op) {}

  void run(torch::jit::Stack& stack) {
    const auto& parameters = op.schema().arguments();
    const auto arguments = stack.end() - parameters.size();
    const bool is_copy = op.schema().name() == "aten::copy_";
    for (size_t i = 0; i < parameters.size(); i++) {
      // A GPU takes these from any device, and indices from the CPU.
      may_mix = is_copy || arguments[i].isOptionalTensorList() ||
                parameters[i].name().ends_with("lengths") || parameters[i].name() == "batch_sizes";
      arguments[i] = each_tensor(arguments[i], [&](const Tensor& it) { return to_cpu(it); });
      if (arguments[i].isDevice() && arguments[i].toDevice().is_xpu()) {
        const DeviceGuard guard(arguments[i].toDevice());
        use(guard.current_device());
        arguments[i] = Device(kCPU);
      }
    }
    TORCH_CHECK(!has_cpu_tensor,
                "Expected all tensors to be on the same device, but found at least "
                "two devices, ",
                device.value_or(kXPU), " and cpu! (in ", op.schema().name(), ")");
    const DeviceGuard guard(device.value_or(kXPU));
    for (size_t i = 0; i < parameters.size(); i++)
      if (parameters[i].name() == "generator")
        arguments[i] = detail::createCPUGenerator(emulator::draw_seed(
            arguments[i].isNone() ? nullptr : arguments[i].toGenerator().unsafeGetGeneratorImpl(),
            guard.current_device().index()));
    {
      const AutoDispatchBelowADInplaceOrView below;
      const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
      op.callBoxed(stack);
    }
    follow_resizing();
    for (auto result = stack.end() - op.schema().returns().size(); result != stack.end(); result++)
      *result = each_tensor(*result, [&](const Tensor& it) { return to_xpu(it); });
  }

private:
  void use(Device it) {
    TORCH_CHECK(may_mix || device.value_or(it) == it,
                "Expected all tensors to be on the same "
                "device, but found at least two devices, ",
                *device, " and ", it, "! (in ", op.schema().name(), ")");
    if (device != it)
      emulator::finish_stream(it.index());
    device = device.value_or(it);
  }

  Tensor to_cpu(const Tensor& it) {
    if (!it.is_xpu()) {
      has_cpu_tensor |= it.dim() != 0 && !may_mix;
      return tensors.emplace_back(it, it).second;
    }
    use(it.device());
    for (const auto& [own, twin] : tensors)
      if (own.is_same(it))
        return twin;
    const Storage& memory = it.storage();
    auto known =
        std::ranges::find_if(storages, [&](auto& pair) { return pair.first.is_alias_of(memory); });
    if (known == storages.end())
      known = storages.emplace(known, memory,
                               Storage(Storage::use_byte_size_t(), memory.nbytes(),
                                       DataPtr(const_cast<void*>(memory.data()), kCPU),
                                       c10::GetCPUAllocator(), memory.resizable()));
    return tensors.emplace_back(it, twin_in(known->second, it)).second;
  }

  static DataPtr copy_of(const Storage& it) {
    DataPtr copy = allocator()->allocate(it.nbytes());
    std::copy_n(static_cast<const char*>(it.data()), it.nbytes(), static_cast<char*>(copy.get()));
    return copy;
  }

  Storage storage_on_xpu(const Storage& it) {
    for (const auto& [own, twin] : storages)
      if (twin.is_alias_of(it))
        return own;
    const Storage made(Storage::use_byte_size_t(), it.nbytes(), copy_of(it), allocator(), true);
    return storages.emplace_back(made, it).first;
  }

  /// An operator may give its `out` another shape, and more or other memory.
  void follow_resizing() {
    for (const auto& [own, twin] : storages)
      if (own.data() != twin.data()) {
        own.set_data_ptr_noswap(copy_of(twin));
        own.set_nbytes(twin.nbytes());
      }
    for (const auto& [own, twin] : tensors) {
      if (!own.is_xpu())
        continue;
      if (const Storage memory = storage_on_xpu(twin.storage()); !memory.is_alias_of(own.storage()))
        own.unsafeGetTensorImpl()->set_storage_keep_dtype(memory);
      if (own.sizes() != twin.sizes() || own.strides() != twin.strides() ||
          own.storage_offset() != twin.storage_offset())
        lay_out_as(twin, own);
    }
  }

  Tensor to_xpu(const Tensor& it) {
    for (const auto& [own, twin] : tensors)
      if (twin.is_same(it))
        return own;
    TORCH_CHECK_NOT_IMPLEMENTED(it.has_storage(), "the emulated XPU has only strided tensors");
    return twin_in(storage_on_xpu(it.storage()), it);
  }

  const c10::OperatorHandle& op;
  std::optional<Device> device;
  bool may_mix = false, has_cpu_tensor = false;
  /// The caller's, and the CPU's.
  std::vector<std::pair<Tensor, Tensor>> tensors;
  std::vector<std::pair<Storage, Storage>> storages;
};

/// The operators that torch's kernels have served since Python last asked.
struct Served {
  std::mutex mutex;
  std::unordered_set<c10::OperatorHandle> operators;
};
Served& served = *new Served;

/// An extension's operator that has no kernel for XPU fails, as it would on a GPU.
void on_cpu(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  TORCH_CHECK_NOT_IMPLEMENTED(op.schema().name().starts_with("aten::"), "Could not run '",
                              op.schema().name(), "' with arguments from the 'XPU' backend.");
  {
    const std::lock_guard lock(served.mutex);
    served.operators.insert(op);
  }
  Twins(op).run(*stack);
}

/// For an operator that is made of others, and would choose among a GPU's libraries. Autograd
/// follows its tensors to the CPU and back.
void through_copies(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const size_t first = stack->size() - op.schema().arguments().size();
  std::optional<Device> device;
  const auto download = [&](const Tensor& it) {
    TORCH_CHECK(it.is_xpu() || op.schema().overload_name() == "data",
                "Expected all tensors to be on the same device (in ", op.schema().name(), ")");
    device = it.is_xpu() ? it.device() : device;
    return it.to(kCPU);
  };
  for (size_t i = first; i < stack->size(); i++)
    (*stack)[i] = each_tensor((*stack)[i], download);
  op.callBoxed(stack);
  for (size_t i = first; i < stack->size(); i++)
    (*stack)[i] = each_tensor((*stack)[i], [&](const Tensor& it) { return it.to(*device); });
}

void register_through_copies(torch::Library& library) {
  for (const char* name : {"scaled_dot_product_attention", "lstm.input", "lstm.data", "lstm_cell",
                           "gru.input", "gru.data", "gru_cell"})
    library.impl(name, torch::CppFunction::makeFromBoxedFunction<&through_copies>());
}

torch::CppFunction boxed() { return torch::CppFunction::makeFromBoxedFunction<&on_cpu>(); }

} // namespace

/// Their names, with spaces between. The text lasts until the next call.
extern "C" const char* tch_xpu_emulated_take_served() {
  static thread_local std::string names;
  names.clear();
  const std::lock_guard lock(served.mutex);
  for (const c10::OperatorHandle& op : std::exchange(served.operators, {}))
    names += c10::toString(op.operator_name()) + ' ';
  return names.c_str();
}

TORCH_LIBRARY_IMPL(_, XPU, library) { library.fallback(boxed()); }

TORCH_LIBRARY_IMPL(aten, AutogradXPU, library) { register_through_copies(library); }

TORCH_LIBRARY_IMPL(aten, XPU, library) {
  register_through_copies(library);
  library.impl("empty.memory_format", allocate);
  library.impl("empty_strided", allocate_strided);
  library.impl("resize_", resize);
  library.impl("set_", set_empty);
  library.impl("set_.source_Storage", native::set_);
  library.impl("set_.source_Storage_storage_offset", set_storage);
  library.impl("set_.source_Tensor", native::set_tensor_);
  library.impl("is_set_to", native::is_set_to);
  library.impl("record_stream", [](Tensor&, Stream) {});
  library.impl("view", native::view);
  library.impl("as_strided", native::as_strided_tensorimpl);
  library.impl("_reshape_alias", native::_reshape_alias);
  library.impl("unfold", native::unfold);
  library.impl("view_as_real", native::view_as_real);
  library.impl("view_as_complex", native::view_as_complex);

  // A kernel for all devices would come before the fallback. These look for the GPU's libraries.
  for (const char* name : {"copy_", "convolution", "_convolution", "convolution_backward"})
    library.impl(name, boxed());
  // And where the CPU has a kernel of its own besides, so would a GPU.
  auto& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    const auto op = dispatcher.findSchema(name);
    const auto has = [&](DispatchKey key) { return op->hasKernelForDispatchKey(key); };
    if (op && name.name.starts_with("aten::") && has(DispatchKey::CPU) && !has(DispatchKey::XPU) &&
        (has(DispatchKey::CompositeExplicitAutograd) ||
         has(DispatchKey::CompositeImplicitAutograd)))
      library.impl(c10::toString(name).c_str(), boxed());
  }
}

} // namespace at
