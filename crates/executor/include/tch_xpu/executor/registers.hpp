// What a whole sub-group does in one instruction of the GPU. The runtime gathers the lanes'
// operands into registers, in which the elements with one index lie side by side.
#pragma once

#include <tch_xpu/executor/block_layout.hpp>

namespace tch_xpu::executor {

/// One lane's part of an operand.
struct Register {
  enum Use : uint8_t { in, out, in_out, uniform, constant };
  enum Number : uint8_t { natural, integer, real };

  /// The value of a constant.
  uint64_t address;
  uint32_t bytes, element_bytes;
  Number number;
  Use use;
};

/// Runs inline assembly in vISA. `text` has the form that the compiler would take.
TCH_XPU_RUNTIME void run_visa(const char* text, const Register* operands, uint32_t count);
/// `lane` is laid out as SPV_INTEL_2d_block_io says.
TCH_XPU_RUNTIME void move_block_2d(void* lane, BlockLayout layout, Corner at, bool stores);
/// The operands are the result, C, B and A. `flags` are those of
/// SPV_INTEL_subgroup_matrix_multiply_accumulate.
TCH_XPU_RUNTIME void multiply_matrices(const Register* operands, int depth, int flags);
/// A copy of the 8 words that describe a 2-D block, which lasts for the work-group.
TCH_XPU_RUNTIME int* new_payload(const int* words);
TCH_XPU_RUNTIME void change_payload(int* payload, int index, int value, bool adds);

} // namespace tch_xpu::executor
