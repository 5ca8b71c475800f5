// The matrix products behind `dpas`. They are compiled once, in the runtime, and not into each of
// the hundreds of places where an unrolled kernel has one.
#pragma once

#include <tch_xpu/executor/state.hpp>

namespace tch_xpu::executor {

/// Whether the runtime uses AVX-512. It is set before the first kernel runs.
extern __attribute__((visibility("hidden"))) bool has_avx512;

/// The format of a matrix's elements.
enum class Format : uint8_t { f32, f16, bf16, tf32 };

/// `result = c + a * b`, for `rows` rows of `Columns` columns. `a` has 32 bytes in a row; `b` is in
/// VNNI order; `c` may be null, or `result` itself.
template <Format Operands, int Columns>
TCH_XPU_RUNTIME void real_dpas(void* result, Format result_format, const void* c, Format c_format,
                               const void* b, const void* a, int rows);

/// The integers of an operand.
struct Precision {
  int bits;
  bool is_signed;
};

/// The products that a `dpas` adds to each element.
constexpr int depth_of(Format operands) { return operands == Format::tf32 ? 8 : 16; }
constexpr int depth_of(Precision b, Precision a) { return b.bits == 8 || a.bits == 8 ? 32 : 64; }

TCH_XPU_INLINE void note_product([[maybe_unused]] int rows, [[maybe_unused]] int columns,
                                 [[maybe_unused]] int depth) {
  if constexpr (checked)
    checked_product(columns, rows * columns * depth);
}

/// As `real_dpas`, with 32-bit sums that wrap.
TCH_XPU_RUNTIME void integer_dpas(void* result, const void* c, const void* b, Precision b_precision,
                                  const void* a, Precision a_precision, int rows, int columns);

} // namespace tch_xpu::executor
