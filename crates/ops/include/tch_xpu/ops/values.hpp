// The seven kinds of element, and their conversions. Kernels compute in float or int64_t, and learn
// the kind in memory at run time, so that one instance serves every mixture of kinds.
#pragma once

#include <tch_xpu/kernel.hpp>

#define TCH_XPU_OPS_INLINE __attribute__((always_inline)) inline

// A dispatcher's output, as two parameters of which one is null: `fresh` if the launch writes all
// of it, and `kept` if some of its bytes are read or stay.
#define TCH_XPU_OPS_TARGET                                                                         \
  "fresh: Option<Out<u8, [..fresh_bytes], align = 1>>, "                                           \
  "kept: Option<InOut<u8, [..kept_bytes], align = 1>>, "

// A parameter for the bytes of an input, or null.
#define TCH_XPU_OPS_INPUT(name) #name ": Option<In<u8, [.." #name "_bytes], align = 1>>, "

namespace tch_xpu::ops {

enum class Kind : uint8_t { f32, f16, bf16, i32, i64, u8, boolean };

constexpr bool is_float(Kind kind) { return kind <= Kind::bf16; }

constexpr int size_of(Kind kind) {
  return kind == Kind::i64                        ? 8
         : kind == Kind::f32 || kind == Kind::i32 ? 4
         : is_float(kind)                         ? 2
                                                  : 1;
}

/// A scalar argument, converted both ways.
struct Number {
  int64_t integer;
  float real;

  template <class T> TCH_XPU_OPS_INLINE T as() const {
    if constexpr (std::is_same_v<T, float>)
      return real;
    else
      return integer;
  }
};

/// How many scalars a plan may carry for its functor.
inline constexpr int max_parameters = 8;

TCH_XPU_OPS_INLINE float from_bf16(uint16_t bits) {
  return __builtin_bit_cast(float, uint32_t{bits} << 16);
}

/// Rounds to the nearest, and ties to even. It undoes `from_bf16` bit for bit, even for a NaN.
TCH_XPU_OPS_INLINE uint16_t to_bf16(float value) {
  const auto bits = __builtin_bit_cast(uint32_t, value);
  if ((bits & 0x7fffffff) > 0x7f800000)
    return bits >> 16 | ((bits & 0xffff) != 0 ? 0x40 : 0);
  return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

/// Element `index` of `data`, converted to T.
template <class T> TCH_XPU_OPS_INLINE T load(const void* data, Kind kind, int64_t index) {
  switch (kind) {
  case Kind::f32:
    return static_cast<T>(static_cast<const float*>(data)[index]);
  case Kind::f16:
    return static_cast<T>(static_cast<float>(static_cast<const sycl::half*>(data)[index]));
  case Kind::bf16:
    return static_cast<T>(from_bf16(static_cast<const uint16_t*>(data)[index]));
  case Kind::i32:
    return static_cast<T>(static_cast<const int32_t*>(data)[index]);
  case Kind::i64:
    return static_cast<T>(static_cast<const int64_t*>(data)[index]);
  case Kind::u8:
    return static_cast<T>(static_cast<const uint8_t*>(data)[index]);
  default:
    return static_cast<T>(static_cast<const uint8_t*>(data)[index] != 0);
  }
}

/// Converts as torch does: floats round to the nearest or truncate to integers, and integers wrap.
template <class T> TCH_XPU_OPS_INLINE void store(void* data, Kind kind, int64_t index, T value) {
  switch (kind) {
  case Kind::f32:
    static_cast<float*>(data)[index] = static_cast<float>(value);
    break;
  case Kind::f16:
    static_cast<sycl::half*>(data)[index] = static_cast<float>(value);
    break;
  case Kind::bf16:
    static_cast<uint16_t*>(data)[index] = to_bf16(static_cast<float>(value));
    break;
  case Kind::i32:
    static_cast<int32_t*>(data)[index] = static_cast<int32_t>(value);
    break;
  case Kind::i64:
    static_cast<int64_t*>(data)[index] = static_cast<int64_t>(value);
    break;
  case Kind::u8:
    static_cast<uint8_t*>(data)[index] = static_cast<uint8_t>(static_cast<int32_t>(value));
    break;
  default:
    static_cast<uint8_t*>(data)[index] = value != 0;
  }
}

/// `value` as it would be after storing it as `kind`, a kind of float.
TCH_XPU_OPS_INLINE float narrow(float value, Kind kind) {
  return kind == Kind::f16    ? static_cast<float>(sycl::half(value))
         : kind == Kind::bf16 ? from_bf16(to_bf16(value))
                              : value;
}

/// `value` as it would be after storing it as `kind`, a kind of integer or bool.
TCH_XPU_OPS_INLINE int64_t narrow(int64_t value, Kind kind) {
  return kind == Kind::i32       ? static_cast<int32_t>(value)
         : kind == Kind::u8      ? static_cast<uint8_t>(value)
         : kind == Kind::boolean ? value != 0
                                 : value;
}

} // namespace tch_xpu::ops
