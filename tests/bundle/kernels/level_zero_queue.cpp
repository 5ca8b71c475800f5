#include <sycl/properties/queue_properties.hpp>
#include <sycl/queue.hpp>

// A queue as PyTorch makes one: in order, and in a context that holds all the GPUs.
extern "C" [[gnu::visibility("default")]] sycl::queue* gpu_queue(int index) {
  const auto gpus = sycl::device::get_devices(sycl::info::device_type::gpu);
  static const auto* const context = new sycl::context(gpus);
  return new sycl::queue(*context, gpus.at(index), sycl::property::queue::in_order());
}
