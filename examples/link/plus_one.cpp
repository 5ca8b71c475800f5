// Built ahead of time into a SYCLBIN. It exports one function, and calls one that it lacks.
#include <sycl/sycl.hpp>

namespace ex = sycl::ext::oneapi::experimental;

SYCL_EXTERNAL int times_three(int v);

SYCL_EXTERNAL int plus_one(int v) { return v + 1; }

extern "C" SYCL_EXT_ONEAPI_FUNCTION_PROPERTY((ex::single_task_kernel)) void from_syclbin(int* out,
                                                                                         int v) {
  *out = times_three(v);
}
