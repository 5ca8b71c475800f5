// A `dpas` with and without an accumulator. The input holds A, B and C, 1024 bytes apart.
#pragma once

#include "cases.hpp"

template <class T, int Bits> ESIMD_INLINE auto operand(const char* bytes) {
  simd<uint32_t, Bits / 32> words(reinterpret_cast<const uint32_t*>(bytes));
  return words.template bit_cast_view<T>().read();
}

#define PRODUCT(name, rows, columns, Sum, T, b_type, b_bits, a_type, a_bits)                       \
  ONE(name, char, Sum) {                                                                           \
    using enum xmx::dpas_argument_type;                                                            \
    constexpr int depth = std::min(64, 256 / std::max(a_bits, b_bits));                            \
    const auto a = operand<T, rows * depth * a_bits>(in);                                          \
    const auto b = operand<T, depth * columns * b_bits>(in + 1024);                                \
    const auto c = operand<Sum, rows * columns * 8 * sizeof(Sum)>(in + 2048);                      \
    put(out, xmx::dpas<8, rows, Sum, Sum, T, T, b_type, a_type>(c, b, a));                         \
    put(out, xmx::dpas<8, rows, Sum, T, T, b_type, a_type>(b, a));                                 \
  }
