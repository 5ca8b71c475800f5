// The systolic products of Xe-HPG, which have 8 columns.
#include "products.hpp"

PRODUCT(dpas_f16_narrow, 8, 8, float, half, fp16, 16, fp16, 16)
PRODUCT(dpas_bf16_narrow, 4, 8, float, bfloat16, bf16, 16, bf16, 16)
PRODUCT(dpas_u8_s4_narrow, 8, 8, int, int, u8, 8, s4, 4)

// Each of the two brings half of A, and the second gives the results.
GRID(dpasw_f16, char, float, 2, 2) {
  const auto a = operand<half, 4 * 16 * 16>(in + 128 * id);
  const auto b = operand<half, 16 * 8 * 16>(in + 1024);
  const auto with_c = xmx::dpasw<8, 8, float>(operand<float, 64 * 32>(in + 2048), b, a);
  const auto without = xmx::dpasw<8, 8, float>(b, a);
  if (id == 1) {
    put(out, with_c);
    put(out, without);
  }
}
