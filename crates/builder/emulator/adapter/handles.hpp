// What the objects of an adapter for Unified Runtime, the layer under SYCL, have in common.
#pragma once

#if __has_include(<unified-runtime/ur_api.h>)
#include <unified-runtime/ur_api.h>
#define TCH_XPU_FUNCTIONS <unified-runtime/ur_api_funcs.def>
#else
#include <ur_api.h>
#define TCH_XPU_FUNCTIONS <ur_api_funcs.def>
#endif

#include <atomic>
#include <cstring>
#include <map>
#include <string>
#include <vector>

namespace emulator {

constexpr ur_result_t ok = UR_RESULT_SUCCESS;

/// The loader's table of this adapter's functions.
inline void** table = nullptr;

/// The loader finds a function through the first word of a handle.
struct Handle {
  void** functions = table;
  std::atomic<uint32_t> references = 1;
};

inline std::map<std::string, void*>& implemented() {
  static auto& all = *new std::map<std::string, void*>;
  return all;
}

/// Implements a function with a lambda, whose generic parameters take the header's types.
#define IMPLEMENT(name, ...)                                                                       \
  static const auto name##_entry = emulator::implemented().emplace(                                \
      #name, reinterpret_cast<void*>(static_cast<decltype(&name)>(__VA_ARGS__)))

constexpr auto nothing = [](auto...) { return ok; };
constexpr auto retain = [](auto* handle) { return ++handle->references, ok; };
constexpr auto release = [](auto* handle) {
  if (--handle->references == 0)
    delete handle;
  return ok;
};

inline thread_local std::string last_error;

inline ur_result_t refuse(std::string reason) {
  last_error = "tch-xpu emulate: " + std::move(reason);
  return UR_RESULT_ERROR_ADAPTER_SPECIFIC;
}

/// Where the answer to a query goes.
struct Answer {
  size_t room;
  void* value;
  size_t* size;

  ur_result_t bytes(const void* from, size_t count) const {
    if (value && room < count)
      return UR_RESULT_ERROR_INVALID_SIZE;
    if (value && count)
      std::memcpy(value, from, count);
    if (size)
      *size = count;
    return ok;
  }
  template <class T> ur_result_t operator()(const T& it) const { return bytes(&it, sizeof it); }
  template <class T> ur_result_t list(const std::vector<T>& all) const {
    return bytes(all.data(), all.size() * sizeof(T));
  }
  ur_result_t text(const std::string& it) const { return bytes(it.c_str(), it.size() + 1); }

  /// Any other feature is absent.
  ur_result_t unknown() const {
    return value && room == 1 ? (*this)(false) : UR_RESULT_ERROR_UNSUPPORTED_ENUMERATION;
  }
};

} // namespace emulator
