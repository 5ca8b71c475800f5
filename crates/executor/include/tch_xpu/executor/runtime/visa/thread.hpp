// A sub-group as the one thread that it is on a GPU: its registers, 2-D blocks and products.
#pragma once

#include <tch_xpu/executor/access.hpp>
#include <tch_xpu/executor/dpas_kernels.hpp>
#include <tch_xpu/executor/registers.hpp>

#include <cstring>
#include <vector>

namespace tch_xpu::executor {
namespace {

/// The most bytes of an operand, which are all the registers of a thread.
constexpr size_t register_file = 256 * 64;

/// The operands of all lanes.
class Thread {
public:
  /// Has the last lane to come call `work(thread)`, before any other goes on.
  template <class Work> static void run(const Register* operands, uint32_t count, Work work) {
    static thread_local Thread thread;
    Slot alone;
    const bool is_alone = worker().grid.is_esimd;
    const Slots all = is_alone ? Slots{&alone, 1, 0} : collective_slots(Team::sub_group);
    std::memcpy(all.slots + all.own, &operands, sizeof operands);
    if (!is_alone && all.size != sub_group_size())
      fail("an instruction for a whole sub-group is in one that is not full");
    if (is_alone || barrier(Team::sub_group)) {
      thread.lanes = all;
      thread.storage.resize(std::max<size_t>(thread.storage.size(), count * register_file));
      thread.exchange(count, false);
      work(thread);
      thread.exchange(count, true);
    } else if (const uint64_t absent = worker().item.absent_lanes) {
      absent_lane(__builtin_ctzll(absent), false);
    }
  }

  /// The first lane's, which is the one that counts for a uniform operand.
  const Register& operand(uint32_t index) const { return of(0)[index]; }
  char* data(uint32_t index) { return &storage[index * register_file]; }
  size_t bytes(uint32_t index) const {
    return operand(index).bytes * (operand(index).use == Register::uniform ? 1 : lanes.size);
  }

private:
  const Register* of(uint32_t lane) const {
    const Register* operands;
    std::memcpy(&operands, lanes.slots + lane, sizeof operands);
    return operands;
  }

  template <size_t Size> void exchange_elements(uint32_t index, size_t size, bool gives_back) {
    size = Size ? Size : size;
    for (uint32_t lane = 0; lane < lanes.size; lane++) {
      char *own = reinterpret_cast<char*>(of(lane)[index].address),
           *all = data(index) + lane * size;
      for (const char* end = own + operand(index).bytes; own < end;
           own += size, all += lanes.size * size)
        std::memcpy(gives_back ? own : all, gives_back ? all : own, size);
    }
  }

  void exchange(uint32_t count, bool gives_back) {
    for (uint32_t i = 0; i < count; i++) {
      const Register& it = operand(i);
      if (bytes(i) > register_file)
        fail("an operand is larger than a thread's registers");
      if (it.use == Register::constant || (gives_back && it.use != it.out && it.use != it.in_out))
        continue;
      if (it.use == Register::uniform)
        std::memcpy(data(i), reinterpret_cast<const void*>(it.address), it.bytes);
      else if (it.element_bytes == 2)
        exchange_elements<2>(i, 2, gives_back);
      else if (it.element_bytes == 4)
        exchange_elements<4>(i, 4, gives_back);
      else
        exchange_elements<0>(i, it.element_bytes, gives_back);
    }
  }

  Slots lanes;
  std::vector<char> storage;
};

/// Moves a block between its surface and `size` bytes of registers. Elements off the surface are
/// read as zero, and are not written.
void move_block(char* registers, size_t size, const BlockLayout& layout, const Corner& at,
                bool stores) {
  const Surface& s = at.surface;
  const int bytes = layout.bytes, width = layout.blocks * layout.width;
  char row[256];
  if (width * bytes > int{sizeof row} ||
      size_t(layout.place(width - 1, layout.height - 1) + 1) * bytes > size)
    fail("a 2-D block is larger than the hardware allows, or than its operand");
  uint8_t outside = 0;
  if constexpr (checked)
    outside = checked_surface(s, at.x, bytes);
  if (!stores)
    std::memset(registers, 0, size);
  const Overlap xs(at.x, width, s.width_bytes / bytes);
  const OneMessage message;
  for (int y = 0; y < layout.height; y++) {
    const int64_t line = int64_t{at.y} + y, inside = (xs.end - xs.begin) * bytes;
    const bool is_on_surface = line >= 0 && line < s.height && inside > 0;
    char* const memory = s.base + line * s.pitch + (at.x + xs.begin) * bytes;
    std::memset(row, outside, width * bytes);
    if (!stores && is_on_surface)
      load(row + xs.begin * bytes, memory, inside, 1);
    const int run = layout.order == BlockOrder::plain ? layout.width : 1;
    for (int x = 0; x < width; x += run) {
      char* const place = registers + layout.place(x, y) * bytes;
      std::memcpy(stores ? row + x * bytes : place, stores ? place : row + x * bytes, run * bytes);
    }
    if (stores && is_on_surface)
      store(memory, row + xs.begin * bytes, inside, 1);
  }
}

/// A `dpas` of 16 columns. Its operands are integers if their format is `f32`.
struct Product {
  Format operands = Format::f32, result = Format::f32, c = Format::f32;
  Precision b{}, a{};
  int rows = 0;

  void operator()(void* to, const void* from_c, const void* from_b, const void* from_a) const {
    if (rows < 1 || rows > 8)
      fail("a dpas has 1 to 8 rows");
    note_product(rows, 16, operands == Format::f32 ? depth_of(b, a) : depth_of(operands));
    if (operands == Format::f32)
      return integer_dpas(to, from_c, from_b, b, from_a, a, rows, 16);
    const auto real = operands == Format::f16    ? real_dpas<Format::f16, 16>
                      : operands == Format::bf16 ? real_dpas<Format::bf16, 16>
                                                 : real_dpas<Format::tf32, 16>;
    real(to, result, from_c, c, from_b, from_a, rows);
  }
};

} // namespace
} // namespace tch_xpu::executor
