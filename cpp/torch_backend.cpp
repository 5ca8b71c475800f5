// Brings PyTorch's XPU back end into the process, where libtorch has one.
#include "tch-xpu/cpp/torch.h"

#include <cstdlib>
#include <stdexcept>
#include <string>

#include <ATen/Context.h>

#ifdef _WIN32
#include <filesystem>
#include <windows.h>
#else
#include <dlfcn.h>
#include <unistd.h>
#endif

namespace tch_xpu {
namespace {

using GetQueue = std::int32_t (*)(std::int32_t device, void** queue);
constexpr char get_queue_name[] = "aoti_torch_get_current_xpu_stream";

struct Backend {
  GetQueue get_queue = nullptr;
  std::string error;
};

#ifdef _WIN32

namespace fs = std::filesystem;
using Path = fs::path;

std::string text_of(const Path& path) { return path.string(); }
bool is_there(const Path& path) { return fs::exists(path); }

fs::path beside_libtorch() {
  wchar_t path[32768] = {};
  GetModuleFileNameW(GetModuleHandleA("torch_cpu.dll"), path, std::size(path));
  return fs::path(path).replace_filename("torch_xpu.dll");
}

GetQueue open(const fs::path& path) {
  // The same two searches as for a kernel library: in the added DLL directories, and on PATH.
  const fs::path full = fs::absolute(path);
  HMODULE module = LoadLibraryExW(
      full.c_str(), nullptr, LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
  if (!module)
    module = LoadLibraryExW(full.c_str(), nullptr, LOAD_WITH_ALTERED_SEARCH_PATH);
  if (!module)
    throw std::system_error(GetLastError(), std::system_category(), path.string());
  return reinterpret_cast<GetQueue>(GetProcAddress(module, get_queue_name));
}

#else

// The libstdc++ of manylinux_2_28 has no <filesystem>, and a wheel may hold this.
using Path = std::string;

std::string text_of(const Path& path) { return path; }
bool is_there(const Path& path) { return access(path.c_str(), F_OK) == 0; }

Path beside_libtorch() {
  Dl_info info;
  if (!dladdr(reinterpret_cast<void*>(&at::globalContext), &info))
    return {};
  const Path own = info.dli_fname;
  return own.substr(0, own.rfind('/') + 1) + "libtorch_xpu.so";
}

GetQueue open(const Path& path) {
  void* const library = dlopen(path.c_str(), RTLD_LAZY | RTLD_GLOBAL);
  if (!library)
    throw std::runtime_error(dlerror());
  return reinterpret_cast<GetQueue>(dlsym(library, get_queue_name));
}

#endif

Backend load() noexcept {
  try {
    const char* const chosen = std::getenv("TCH_XPU_LIBTORCH_XPU");
    const bool is_chosen = chosen && *chosen;
    const Path path = is_chosen ? chosen : beside_libtorch();
    if (!is_chosen && !is_there(path))
      return {};
    if (const GetQueue get_queue = open(path))
      return {get_queue, ""};
    return {nullptr, text_of(path) + " lacks " + get_queue_name};
  } catch (...) {
    return {nullptr, current_exception_message()};
  }
}

// torch-sys never links libtorch_xpu. It is loaded before main, because after one backward() on
// the CPU, torch has cached for good that there is no XPU.
const Backend& backend = *new Backend(load());

} // namespace

rust::String xpu_load_error() { return rust::String::lossy(backend.error); }

bool has_xpu() { return backend.get_queue != nullptr; }

std::int32_t xpu_count() { return has_xpu() ? at::detail::getXPUHooks().deviceCount() : 0; }

void init_xpu() { at::globalContext().lazyInitDevice(at::kXPU); }

std::size_t current_queue(std::int32_t device) {
  // A stream keeps its queue for good, so the last one is remembered.
  static thread_local struct {
    std::int32_t device;
    std::int64_t stream;
    void* queue;
  } last;
  const std::int64_t stream = current_stream(device);
  if (!last.queue || last.device != device || last.stream != stream) {
    void* queue = nullptr;
    if (backend.get_queue(device, &queue) != 0 || !queue)
      throw std::runtime_error("PyTorch gave no queue for xpu:" + std::to_string(device));
    last = {device, stream, queue};
  }
  return reinterpret_cast<std::size_t>(last.queue);
}

} // namespace tch_xpu
