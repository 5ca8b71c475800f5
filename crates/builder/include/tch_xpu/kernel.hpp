// The kernel author's header: defines dispatchers that carry their own signature.
//
//   TCH_XPU_KERNEL(scale, "(x: In<f32, [n]>, y: Out<f32, [n]>, n: i64, factor: f32, queue)",
//                  const float* x, float* y, int64_t n, float factor, sycl::queue& queue) {
//     queue.parallel_for(sycl::range<1>(n), [=](sycl::id<1> i) { y[i] = x[i] * factor; });
//     return tch_xpu::ok;
//   }
//
// Such a dispatcher submits to the queue it is given and never waits for it. It returns
// tch_xpu::ok or tch_xpu::fail("why"). An exception that it throws also reaches the caller as an
// error.
#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include <tch_xpu/detail/instances.hpp>

// Exports a plain dispatcher: TCH_XPU_EXPORT void f(void* x, int n, void* queue) { ... }
#ifdef _WIN32
#define TCH_XPU_EXPORT extern "C" __declspec(dllexport)
#else
#define TCH_XPU_EXPORT extern "C" __attribute__((visibility("default")))
#endif

namespace tch_xpu {

// What a described dispatcher returns: null, or why it failed.
using Status = const char*;

inline constexpr Status ok = nullptr;

// A failure. The message lives until this thread's next one.
inline Status fail(std::string message) {
  static thread_local std::string last;
  last = std::move(message);
  return last.c_str();
}

} // namespace tch_xpu

#if defined(__SYCL_DEVICE_ONLY__)
#define TCH_XPU_DETAIL_RECORD(name, ...)
#else
#ifdef _WIN32
#define TCH_XPU_DETAIL_KEEP used
#else
#define TCH_XPU_DETAIL_KEEP used, retain
#endif
#define TCH_XPU_DETAIL_RECORD(name, ...)                                                           \
  __attribute__((TCH_XPU_DETAIL_KEEP,                                                              \
                 section(".tchxpu"))) static constexpr auto tch_xpu_record_##name =                \
      ::tch_xpu::detail::record<__VA_ARGS__>();
#endif

// Begins the definition of the exported function `name`. `signature` is a string literal, from the
// opening parenthesis on; the C++ parameters follow, and then the body.
#define TCH_XPU_KERNEL(name, signature, ...)                                                       \
  TCH_XPU_EXPORT ::tch_xpu::Status name(__VA_ARGS__);                                              \
  struct tch_xpu_kernel_##name {                                                                   \
    static constexpr void write(::tch_xpu::detail::Writer& tch_xpu_out) {                          \
      tch_xpu_out.parameters(static_cast<::tch_xpu::Status (*)(__VA_ARGS__)>(nullptr));            \
      tch_xpu_out.append(";" #name signature);                                                     \
    }                                                                                              \
  };                                                                                               \
  TCH_XPU_DETAIL_RECORD(name, tch_xpu_kernel_##name)                                               \
  TCH_XPU_EXPORT ::tch_xpu::Status name(__VA_ARGS__)

// Describes and exports the function template `name`, which stands before it and returns void or a
// Status. Its type parameters are the dtype parameters with which `text` begins:
//
//   template <class T> void fill(T* y, int n, float value, sycl::queue& queue) { ... }
//   TCH_XPU_TEMPLATE(fill, "<T: f16 | f32>(y: Out<T, [n]>, n: i32, value: f32, queue)")
#define TCH_XPU_TEMPLATE(name, text)                                                               \
  struct tch_xpu_template_##name {                                                                 \
    static constexpr char signature[] = #name text;                                                \
    template <class... Types> static constexpr auto function() { return &name<Types...>; }         \
  };                                                                                               \
  TCH_XPU_DETAIL_RECORD(name, ::tch_xpu::detail::Instances<tch_xpu_template_##name>)               \
  namespace tch_xpu_exports {                                                                      \
  TCH_XPU_EXPORT const void* name(unsigned index) {                                                \
    using Instances = ::tch_xpu::detail::Instances<tch_xpu_template_##name>;                       \
    return Instances::at(index, Instances::All());                                                 \
  }                                                                                                \
  }
