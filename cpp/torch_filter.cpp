// Stands above every ATen operator that a capturing thread calls. PyTorch's kernels would run at
// once and never again, so only what computes nothing, or computes by our launches, gets through.
#include "tch-xpu/cpp/torch_graph.h"

#include <algorithm>
#include <mutex>
#include <unordered_set>
#include <utility>

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/util/ScopeExit.h>

namespace tch_xpu {
namespace {

using Key = c10::DispatchKey;
using Values = c10::ArrayRef<c10::IValue>;

// PyTorch keeps this key for a mode outside its tree, and has no kernel for it.
constexpr Key key = Key::DeferredInit;

struct Admitted {
  std::mutex mutex;
  std::unordered_set<c10::OperatorHandle> operators;
};
Admitted& admitted = *new Admitted;

bool is_admitted(const c10::OperatorHandle& op) {
  const std::lock_guard lock(admitted.mutex);
  return admitted.operators.contains(op);
}

// The operator that the program called, while its parts run.
thread_local const c10::OperatorHandle* outermost = nullptr;

void refuse(const c10::OperatorHandle& op) {
  const bool is_part = outermost && *outermost != op;
  TORCH_CHECK(false, "`", (is_part ? *outermost : op).operator_name(),
              "` cannot be captured in a graph: PyTorch's kernel of ",
              is_part ? c10::toString(op.operator_name()) : "it",
              " would run now, and not in a replay. Call it outside the capture, or launch a "
              "kernel in its place, such as one of tch-xpu-ops");
}

template <class Visit> void each_tensor(Values values, const Visit& visit) {
  for (const c10::IValue& value : values) {
    if (value.isTensor() && value.toTensor().defined())
      visit(value.toTensor());
    else if (value.isList())
      each_tensor(value.toListRef(), visit);
  }
}

// What some arguments or results are made of.
struct Survey {
  bool has_xpu = false, has_tensors = false, has_elements = false;

  explicit Survey(Values values) {
    has_xpu = std::ranges::any_of(values, [](const c10::IValue& value) {
      return value.isDevice() && value.toDevice().is_xpu();
    });
    each_tensor(values, [&](const at::Tensor& tensor) {
      has_xpu |= tensor.is_xpu();
      has_tensors = true;
      has_elements |= tensor.numel() != 0;
    });
  }
};

bool is_written(const c10::Argument& argument) {
  return argument.alias_info() && argument.alias_info()->isWrite();
}

// Whether it allocates, makes a view, or is by PyTorch's rules made of other operators alone.
bool touches_no_element(const c10::OperatorHandle& op, Key backend) {
  const c10::FunctionSchema& schema = op.schema();
  const std::string& name = schema.name();
  const auto is_view = [](const c10::Argument& result) {
    return result.alias_info() && !is_written(result);
  };
  return name.starts_with("aten::empty") || name.starts_with("aten::new_empty") ||
         name == "aten::_unsafe_view" || op.hasTag(at::Tag::inplace_view) ||
         std::ranges::any_of(schema.returns(), is_view) ||
         (op.hasKernelForDispatchKey(Key::CompositeImplicitAutograd) &&
          !op.hasKernelForDispatchKey(Key::CompositeExplicitAutograd) &&
          !op.hasKernelForDispatchKey(backend));
}

// Whether it may end in an admitted operator, as `zeros` ends in `fill_`. `copy_` does its own
// work.
bool may_delegate(const c10::OperatorHandle& op) {
  return !op.hasKernelForDispatchKey(Key::XPU) && op.schema().name() != "aten::copy_" &&
         (op.hasKernelForDispatchKey(Key::CompositeExplicitAutograd) ||
          op.hasKernelForDispatchKey(Key::CompositeExplicitAutogradNonFunctional));
}

void filter(const c10::OperatorHandle& op, c10::DispatchKeySet keys, c10::Stack* stack) {
  Graph* const graph = Graph::capturing();
  // Autograd's threads inherit the key, and not the capture.
  TORCH_CHECK(graph, "`", op.operator_name(), "` cannot be captured in a graph: it runs on ",
              "another thread, as a backward pass does. Call that outside the capture");
  const c10::OperatorHandle* const outer = std::exchange(outermost, outermost ? outermost : &op);
  const auto restore = c10::make_scope_exit([outer] { outermost = outer; });
  const auto proceed = [&] {
    op.redispatchBoxed(keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, key), stack);
  };

  const c10::FunctionSchema& schema = op.schema();
  const Values arguments = torch::jit::last(*stack, schema.arguments().size());
  const Survey given(arguments);
  const bool is_host_work = graph->device().is_xpu() && !given.has_xpu;
  if (is_host_work || touches_no_element(op, given.has_xpu ? Key::XPU : Key::CPU))
    return proceed();
  if (given.has_xpu && is_admitted(op)) {
    // Its launches see these through views that autograd does not know.
    for (std::size_t index = 0; index < arguments.size(); ++index)
      if (is_written(schema.arguments()[index]))
        each_tensor(arguments.slice(index, 1),
                    [&](const at::Tensor& tensor) { graph->keep(tensor, /*writes=*/true); });
    return proceed();
  }
  const bool is_empty = given.has_tensors && !given.has_elements;
  if (!is_empty && !(given.has_xpu && may_delegate(op)))
    refuse(op);
  const std::size_t launches = graph->launches();
  proceed();
  const Survey made(torch::jit::last(*stack, schema.returns().size()));
  const bool computed = made.has_elements || (!made.has_tensors && !is_empty);
  if (computed && graph->launches() == launches)
    refuse(op);
}

// Before main, since it writes the table of every operator, which other threads read with no lock.
// Destroying the handle would take the kernel out again. A key has room for one, and a second would
// throw: in Python, where each extension has a copy of this crate, the first copy's refuses what
// the others would capture.
[[maybe_unused]] const auto* const registration =
    c10::Dispatcher::singleton().hasBackendFallbackForDispatchKey(key)
        ? nullptr
        : new c10::RegistrationHandleRAII(c10::Dispatcher::singleton().registerFallback(
              key, c10::KernelFunction::makeFromBoxedFunction<&filter>(),
              "tch-xpu's graph capture"));

} // namespace

c10::DispatchKey filter_key() { return key; }

void admit(const c10::OperatorHandle& op) {
  const std::lock_guard lock(admitted.mutex);
  admitted.operators.insert(op);
}

void refuse_if_capturing(const c10::OperatorHandle& op) {
  if (Graph::capturing())
    refuse(op);
}

} // namespace tch_xpu
