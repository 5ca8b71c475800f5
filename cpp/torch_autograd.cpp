#include "tch-xpu/cpp/torch_autograd.h"

#include <torch/csrc/autograd/custom_function.h>

#include "tch-xpu/src/sys/autograd.rs.h"

namespace tch_xpu {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

variable_list tensors_at(rust::Slice<const std::size_t> addresses) {
  variable_list tensors;
  for (const std::size_t address : addresses)
    tensors.push_back(*reinterpret_cast<const at::Tensor*>(address));
  return tensors;
}

std::vector<std::size_t> addresses_of(const variable_list& tensors) {
  std::vector<std::size_t> addresses;
  for (const at::Tensor& tensor : tensors)
    addresses.push_back(tensor.defined() ? reinterpret_cast<std::size_t>(&tensor) : 0);
  return addresses;
}

template <class T> rust::Slice<const T> slice(const std::vector<T>& all) {
  return {all.data(), all.size()};
}

struct History : torch::CustomClassHolder {
  History(rust::Box<Pass> pass, std::size_t inputs) : pass(std::move(pass)), inputs(inputs) {}

  rust::Box<Pass> pass;
  std::size_t inputs;
};

struct Given {
  variable_list outputs, saved;
  c10::intrusive_ptr<History> history;
};

} // namespace

// To autograd a launch changes its outputs in place. They come first, as it demands of views.
struct KernelLaunch : torch::autograd::Function<KernelLaunch> {
  static variable_list forward(AutogradContext* context, at::TensorList, const Given* given) {
    context->mark_dirty(given->outputs);
    context->save_for_backward(given->saved);
    context->set_materialize_grads(false);
    context->saved_data["history"] = c10::IValue::make_capsule(given->history);
    return given->outputs;
  }

  static variable_list backward(AutogradContext* context, variable_list incoming) {
    const auto capsule = context->saved_data["history"].toCapsule();
    const auto& history = static_cast<const History&>(*capsule);
    std::vector<std::uint8_t> needed;
    for (std::size_t input = 0; input < history.inputs; ++input)
      needed.push_back(context->needs_input_grad(incoming.size() + input));
    const variable_list saved = context->get_saved_variables();
    variable_list gradients(incoming.size());
    for (const std::size_t address : history.pass->run(
             slice(addresses_of(saved)), slice(addresses_of(incoming)), slice(needed))) {
      const std::unique_ptr<at::Tensor> gradient(reinterpret_cast<at::Tensor*>(address));
      gradients.push_back(gradient ? *gradient : at::Tensor());
    }
    gradients.emplace_back(); // For `given`.
    return gradients;
  }
};

void set_history(rust::Slice<const std::size_t> outputs, rust::Slice<const std::size_t> inputs,
                 rust::Slice<const std::size_t> saved, rust::Box<Pass> pass) {
  const Given given{tensors_at(outputs), tensors_at(saved),
                    c10::make_intrusive<History>(std::move(pass), inputs.size())};
  variable_list all = given.outputs;
  for (at::Tensor& input : tensors_at(inputs))
    all.push_back(std::move(input));
  KernelLaunch::apply(at::TensorList(all), &given);
}

} // namespace tch_xpu
