// Lets the CPU executor run kernels that are free functions. This text stands before a bundle's
// source, and a TCH_XPU_LAUNCHER for each kernel after it.
#include <tch_xpu/kernel.hpp>

#include <algorithm>
#include <exception>

// The executor calls such a kernel from one of its own, so here it is an ordinary function.
#undef SYCL_EXT_ONEAPI_FUNCTION_PROPERTY
#define SYCL_EXT_ONEAPI_FUNCTION_PROPERTY(...)

namespace tch_xpu::launcher {

// tch_xpu_abi::signature::Range
struct Range {
  std::size_t global[3], local[3];

  sycl::nd_range<3> whole() const {
    const auto group = [&](int axis) { return std::max<std::size_t>(local[axis], 1); };
    return {{global[0], global[1], global[2]}, {group(0), group(1), group(2)}};
  }
};

// The bits of a call's arguments.
template <class... Parameters> struct Arguments {
  std::uint64_t words[sizeof...(Parameters) + 1];

  template <class T> T get(std::size_t index) const {
    std::remove_cv_t<T> value{};
    __builtin_memcpy(static_cast<void*>(&value), &words[index], sizeof(T) < 8 ? sizeof(T) : 8);
    return value;
  }

  template <class Call> void pass_to(Call call) const {
    pass_to(call, std::index_sequence_for<Parameters...>());
  }

  template <class Call, std::size_t... I> void pass_to(Call call, std::index_sequence<I...>) const {
    call(get<Parameters>(I)...);
  }
};

template <class... Parameters>
Arguments<Parameters...> arguments(void (*)(Parameters...), const std::uint64_t* words) {
  Arguments<Parameters...> all{};
  std::copy_n(words, sizeof...(Parameters), all.words);
  return all;
}

// Rust calls a launcher directly, so no exception may leave it.
template <class Submit> Status guarded(Submit submit) noexcept {
  try {
    submit();
    return ok;
  } catch (const std::exception& error) {
    return fail(error.what());
  } catch (...) {
    return "a C++ exception that is no std::exception";
  }
}

} // namespace tch_xpu::launcher

// Exports `symbol`, which launches the function that the last arguments name. A range of fewer
// dimensions has leading ones, which a kernel that asks for fewer does not see.
#define TCH_XPU_LAUNCHER(symbol, attributes, ...)                                                  \
  TCH_XPU_EXPORT ::tch_xpu::Status symbol(                                                         \
      const std::uint64_t* words, const ::tch_xpu::launcher::Range* range, sycl::queue* queue) {   \
    const auto all = ::tch_xpu::launcher::arguments(decltype (&__VA_ARGS__)(), words);             \
    return ::tch_xpu::launcher::guarded([&] {                                                      \
      queue->parallel_for(range->whole(), [all](sycl::nd_item<3>) attributes {                     \
        all.pass_to([](auto... each) { __VA_ARGS__(each...); });                                   \
      });                                                                                          \
    });                                                                                            \
  }

// Lets host code, which never runs, name a function that the library lacks.
#ifdef __SYCL_DEVICE_ONLY__
#define TCH_XPU_MAY_LACK(symbol)
#else
#define TCH_XPU_MAY_LACK(symbol) asm(".weak " #symbol);
#endif
