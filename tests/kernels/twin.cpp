// Built several times, with the same export and kernel names and another VALUE.
#include <sycl/sycl.hpp>

class WriteValue;

extern "C" void write_value(int* out, void* queue) {
  static_cast<sycl::queue*>(queue)->single_task<WriteValue>([=] { *out = VALUE; });
}

// One bare SYCL submit.
extern "C" void submit_empty(void* queue) {
  static_cast<sycl::queue*>(queue)->single_task([] {});
}
