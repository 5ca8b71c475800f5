// Writes the manifest record that tch_xpu_abi::manifest describes and reads, at compile time.
#pragma once

#include <cstddef>
#include <string_view>
#include <type_traits>

#include <sycl/ext/oneapi/bfloat16.hpp>
#include <sycl/sycl.hpp>

namespace tch_xpu::detail {

// How a signature spells T, or `unknown` if it has no such type.
template <class T> constexpr const char* type_name(const char* unknown) {
  if constexpr (std::is_enum_v<T>) {
    return type_name<std::underlying_type_t<T>>(unknown);
  } else if constexpr (std::is_same_v<T, bool>) {
    return "bool";
  } else if constexpr (std::is_integral_v<T>) {
    constexpr bool sign = std::is_signed_v<T>;
    return sizeof(T) == 1   ? (sign ? "i8" : "u8")
           : sizeof(T) == 2 ? (sign ? "i16" : "u16")
           : sizeof(T) == 4 ? (sign ? "i32" : "u32")
           : sizeof(T) == 8 ? (sign ? "i64" : "u64")
                            : unknown;
  } else {
    return std::is_same_v<T, sycl::half>                    ? "f16"
           : std::is_same_v<T, sycl::ext::oneapi::bfloat16> ? "bf16"
           : std::is_same_v<T, float>                       ? "f32"
           : std::is_same_v<T, double>                      ? "f64"
                                                            : unknown;
  }
}

// Without `text` it only counts.
struct Writer {
  char* text = nullptr;
  std::size_t length = 0;
  bool needs_version_2 = false;

  constexpr void append(std::string_view more) {
    for (const char c : more)
      text ? void(text[length++] = c) : void(length++);
  }

  constexpr void append(std::size_t number) {
    if (number >= 10)
      append(number / 10);
    append(std::string_view("0123456789").substr(number % 10, 1));
  }

  template <class Result, class... Parameters>
  constexpr void parameters(Result (*)(Parameters...)) {
    ((parameter<Parameters>(), append(",")), ...);
  }

  template <class T> constexpr void parameter() {
    if constexpr (std::is_same_v<T, sycl::queue&> || std::is_same_v<T, sycl::queue*>) {
      append("queue");
    } else if constexpr (std::is_lvalue_reference_v<T>) {
      append(std::is_const_v<std::remove_reference_t<T>> ? "&" : "&mut");
      value<std::remove_cv_t<std::remove_reference_t<T>>>();
    } else {
      value<T>();
    }
  }

  template <class T> constexpr void value() {
    using Pointee = std::remove_cv_t<std::remove_pointer_t<T>>;
    if constexpr (std::is_pointer_v<T>) {
      append(std::is_const_v<std::remove_pointer_t<T>> ? "const " : "");
      append(std::is_same_v<Pointee, char> ? "void" : type_name<Pointee>("void"));
      append("*");
    } else if constexpr (std::is_array_v<T>) {
      append("["), append(std::extent_v<T>), append("]");
      value<std::remove_cv_t<std::remove_extent_t<T>>>();
    } else if constexpr (std::is_class_v<T> && std::is_aggregate_v<T>) {
      static_assert(std::is_trivially_copyable_v<T>, "a kernel's struct must be plain data");
      needs_version_2 = true;
      T sample{};
      __builtin_dump_struct(&sample, Fields{*this});
      append("="), append(sizeof(T));
    } else {
      static_assert(type_name<T>("")[0] != 0,
                    "a described parameter is a pointer, an integer, a float, a bool, a struct of "
                    "those with no constructor, sycl::queue& or sycl::queue*");
      append(type_name<T>(""));
    }
  }

private:
  // Clang calls this as it would call printf to show a struct, which tells each field and its type.
  struct Fields {
    Writer& out;

    // A brace, or the name of the struct or of a base.
    template <class... Words> constexpr void operator()(std::string_view format, Words...) const {
      out.append(format == " {\n" ? "{" : format.back() == '\n' ? "}" : format == "%s" ? "" : "+:");
    }

    // A field that is a struct. Its own fields follow.
    constexpr void operator()(std::string_view, const char*, const char*, const char* name) const {
      out.append("+"), out.append(name), out.append(":");
    }

    // Any other field: its value, or its address if printf has no format for it.
    template <class T>
    constexpr void operator()(std::string_view format, const char*, const char*, const char* name,
                              T) const {
      (*this)(format, "", "", name);
      if constexpr (std::is_pointer_v<T>) {
        using Pointee = std::remove_cv_t<std::remove_pointer_t<T>>;
        if constexpr (std::is_array_v<Pointee> || type_name<Pointee>("")[0] != 0)
          if (format.find("*%p") != format.npos)
            return out.value<Pointee>();
      }
      format.find("*%p") == format.npos ? out.value<T>() : out.append("unknown");
    }

    template <class Width, class T>
    constexpr void operator()(std::string_view format, const char*, const char*, const char* name,
                              Width, T) const {
      (*this)(format, "", "", name);
      out.append("bit-field");
    }
  };
};

template <std::size_t Length> struct Record {
  char text[Length + 1] = {};
};

// `Kernel::write` gives the Writer all that follows the version.
template <class Kernel> constexpr auto record() {
  constexpr Writer counted = [] {
    Writer counter;
    Kernel::write(counter);
    return counter;
  }();
  constexpr std::string_view head = counted.needs_version_2 ? "tch-xpu 2;" : "tch-xpu 1;";
  Record<head.size() + counted.length> result;
  Writer writer{result.text};
  writer.append(head);
  Kernel::write(writer);
  return result;
}

} // namespace tch_xpu::detail
