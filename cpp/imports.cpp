// Loads the SYCL runtime before `main`, as the system's loader would, but lets the program start
// without one. The shim's imports from it are stubs, which `stubs.rs` has written.
#include "tch-xpu/cpp/sycl.h"

#ifdef TCH_XPU_SYCL_SONAME

#include <cstring>
#include <dlfcn.h>

namespace tch_xpu {

struct Import {
  // Null at the end.
  const char* name;
  // The pointer that a function's stub jumps through; or room for a copy of so many bytes of data.
  void* place;
  std::size_t bytes;
};

extern "C" const Import tch_xpu_sycl_imports[];

namespace {

const char* failure = "";

// Before the constructors that load libtorch_xpu and look for the runtime's drivers.
[[gnu::constructor(101)]] void bind() {
  void* const runtime = dlopen(TCH_XPU_SYCL_SONAME, RTLD_LAZY | RTLD_GLOBAL);
  for (const Import* import = tch_xpu_sycl_imports; import->name; ++import) {
    const void* const found = runtime ? dlsym(runtime, import->name) : nullptr;
    if (!found) {
      const char* const why = dlerror();
      failure = why ? strdup(why) : import->name;
      return;
    }
    std::memcpy(import->place, import->bytes ? found : &found,
                import->bytes ? import->bytes : sizeof found);
  }
}

} // namespace

rust::String runtime_load_error() { return rust::String::lossy(failure); }

} // namespace tch_xpu

#else

rust::String tch_xpu::runtime_load_error() { return {}; }

#endif
