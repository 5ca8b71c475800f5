// Instantiates a function template for each choice of its signature's dtype parameters.
#pragma once

#include <tch_xpu/detail/record.hpp>

#include <complex>
#include <cstdint>
#include <tuple>
#include <utility>

namespace tch_xpu {

// What a template gets for the 8-bit floats, which C++ lacks.
enum class f8e4m3fn : std::uint8_t {};
enum class f8e5m2 : std::uint8_t {};

namespace detail {

inline constexpr std::string_view dtype_names[] = {
    "f16", "bf16", "f32", "f64", "f8e4m3fn", "f8e5m2", "i8",  "i16", "i32",
    "i64", "u8",   "u16", "u32", "u64",      "bool",   "c64", "c128"};
using DTypes =
    std::tuple<sycl::half, sycl::ext::oneapi::bfloat16, float, double, f8e4m3fn, f8e5m2,
               std::int8_t, std::int16_t, std::int32_t, std::int64_t, std::uint8_t, std::uint16_t,
               std::uint32_t, std::uint64_t, bool, std::complex<float>, std::complex<double>>;

inline constexpr std::size_t max_type_params = 4;

// The dtypes between a signature's first `<` and `>`. The library's build parses it in full.
struct Choices {
  std::size_t params = 0, counts[max_type_params] = {};
  std::size_t dtypes[max_type_params][std::size(dtype_names)] = {};

  constexpr explicit Choices(std::string_view text) {
    text = text.substr(0, text.find_first_of("(>"));
    for (std::size_t at = 0; (at = text.find_first_of(":|", at)) != text.npos;) {
      params += text[at] == ':';
      at = text.find_first_not_of(" \t\r\n", at + 1);
      const std::string_view word = text.substr(at, text.find_first_of(" \t\r\n|,", at) - at);
      for (std::size_t dtype = 0; dtype < std::size(dtype_names); dtype++)
        if (word == dtype_names[dtype])
          dtypes[params - 1][counts[params - 1]++] = dtype;
    }
  }

  // How many instances the parameters from this one on make.
  constexpr std::size_t from(std::size_t param) const {
    return param == params ? 1 : counts[param] * from(param + 1);
  }

  constexpr std::size_t dtype(std::size_t instance, std::size_t param) const {
    return dtypes[param][instance / from(param + 1) % counts[param]];
  }
};

// Gives a function that returns nothing the status of a described one.
template <auto Function, class... Parameters> const char* with_status(Parameters... arguments) {
  Function(arguments...);
  return nullptr;
}

template <auto Function, class Result, class... Parameters>
const void* entry(Result (*)(Parameters...)) {
  static_assert(std::is_void_v<Result> || std::is_same_v<Result, const char*>,
                "the function of TCH_XPU_TEMPLATE returns void or tch_xpu::Status");
  if constexpr (std::is_void_v<Result>)
    return reinterpret_cast<const void*>(&with_status<Function, Parameters...>);
  else
    return reinterpret_cast<const void*>(Function);
}

// `Template` has the `signature`, and gives the `function` for a list of types.
template <class Template> struct Instances {
  static constexpr Choices choices{Template::signature};
  static_assert(choices.params > 0 && choices.from(0) > 0,
                "the signature of TCH_XPU_TEMPLATE begins with dtypes, such as <T: f16 | bf16>");

  template <std::size_t I, std::size_t... P> static constexpr auto pick(std::index_sequence<P...>) {
    return Template::template function<std::tuple_element_t<choices.dtype(I, P), DTypes>...>();
  }

  template <std::size_t I>
  static constexpr auto instance = pick<I>(std::make_index_sequence<choices.params>());
  using All = std::make_index_sequence<choices.from(0)>;

  template <std::size_t... I> static const void* at(unsigned index, std::index_sequence<I...>) {
    const void* const all[] = {entry<instance<I>>(instance<I>)...};
    return index < sizeof...(I) ? all[index] : nullptr;
  }

  template <std::size_t... I> static constexpr void types(Writer& out, std::index_sequence<I...>) {
    ((out.parameters(instance<I>), out.append("|")), ...);
  }

  static constexpr void write(Writer& out) {
    out.needs_version_2 = true;
    types(out, All());
    out.append(";");
    out.append(Template::signature);
  }
};

} // namespace detail
} // namespace tch_xpu
