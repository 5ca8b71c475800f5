// Runs what `registers.hpp` declares. Only the images that need it link it.

#include <tch_xpu/executor/runtime/visa/numbers.hpp>
#include <tch_xpu/executor/runtime/visa/thread.hpp>

#include <array>
#include <cstdio>
#include <deque>

namespace tch_xpu::executor {
namespace {

/// One run of a program's instructions that have operands.
class Machine {
public:
  Machine(Thread& thread, uint32_t operands, uint32_t variables)
      : thread(thread), operands(operands) {
    declared.resize(std::max<size_t>(declared.size(), (variables - operands) * register_file));
  }

  void run(const Instruction& instruction) {
    it = &instruction;
    const std::string_view name = it->name[0];
    const size_t count = it->operands.size();
    if (name == "dpas" && count == 4 && it->name.size() == 5 && it->size == 16)
      product();
    else if (name == "lsc_load_block2d" && count == 2)
      block(it->operands[0], it->operands[1], false);
    else if (name == "lsc_store_block2d" && count == 2)
      block(it->operands[1], it->operands[0], true);
    else if (name == "lsc_load" && count == 2)
      local(it->operands[0], it->operands[1], false);
    else if (name == "lsc_store" && count == 2)
      local(it->operands[1], it->operands[0], true);
    else if (count >= 2 && count <= 4)
      arithmetic();
    else
      refuse(it->text);
  }

private:
  size_t size_of(const Operand& operand) const {
    return uint32_t(operand.variable) < operands ? thread.bytes(operand.variable) : register_file;
  }

  /// The bytes from `offset` on, which must all be in the variable.
  char* at(const Operand& operand, size_t offset, size_t bytes) const {
    offset += operand.offset;
    if (operand.variable < 0 || offset > size_of(operand) || bytes > size_of(operand) - offset)
      fail(("the inline assembly `" + it->text + "` reaches outside an operand").c_str());
    const uint32_t index = operand.variable;
    return offset +
           (index < operands ? thread.data(index) : &declared[(index - operands) * register_file]);
  }

  char* element(const Operand& o, int channel) const {
    const size_t index = channel / o.width * o.vertical + channel % o.width * o.horizontal;
    return at(o, index * o.type.bytes, o.type.bytes);
  }

  uint64_t bits_of(const Operand& operand, int channel) const {
    uint64_t bits = operand.bits;
    if (operand.variable >= 0)
      std::memcpy(&bits, element(operand, channel), operand.type.bytes);
    return bits;
  }

  /// Between halves, and the 8-bit floats that are their upper bytes.
  uint64_t convert_float(uint64_t bits) const {
    const Type to = it->operands[0].type, from = it->operands[1].type;
    const auto is_small = [](Type type) { return type.bytes == 1 && !type.number; };
    const auto is_half = [](Type type) {
      return type.bytes == 2 && type.number == Register::real && !type.is_bfloat;
    };
    if (is_half(to) && is_small(from))
      return bits << 8;
    if (!is_small(to) || !is_half(from))
      refuse(it->text);
    return (bits & 0x7fff) > 0x7c00 ? bits >> 8 | 2 : (bits + 0x7f + (bits >> 8 & 1)) >> 8;
  }

  /// All sources are read before any result is written.
  void arithmetic() const {
    const Operand& to = it->operands[0];
    const size_t count = it->operands.size() - 1;
    const bool converts = it->name[0] == "fcvt",
               moves = it->name.size() == 1 && it->name[0] == "mov";
    const Operand& first = it->operands[1];
    // A NaN keeps its bits.
    const bool copies = moves && !first.is_absolute && !first.is_negated &&
                        first.type.number == to.type.number && first.type.bytes == to.type.bytes &&
                        first.type.is_bfloat == to.type.is_bfloat;
    uint64_t results[32];
    for (int i = 0; i < it->size; i++) {
      if (copies || converts) {
        results[i] = copies ? bits_of(first, i) : convert_float(bits_of(first, i));
        continue;
      }
      Number from[3] = {};
      for (size_t j = 0; j < count; j++)
        from[j] = decode(bits_of(it->operands[j + 1], i), it->operands[j + 1]);
      const std::optional<Number> result = compute(*it, from, count);
      if (!result)
        refuse(it->text);
      results[i] = encode(*result, to.type, it->name.back() == "sat");
    }
    for (int i = 0; i < it->size; i++)
      if (it->predicate < 0 || *at({it->predicate}, i, 1))
        std::memcpy(element(to, i), &results[i], to.type.bytes);
  }

  /// Its name has B's precision, A's, the depth and the rows.
  void product() const {
    const auto precision = [&](const std::string& name) {
      const int bits = std::atoi(name.c_str() + 1);
      if ((name[0] != 's' && name[0] != 'u') || (bits != 2 && bits != 4 && bits != 8))
        refuse(it->text);
      return Precision{bits, name[0] == 's'};
    };
    const auto& [result, c, b, a] = *reinterpret_cast<const Operand(*)[4]>(it->operands.data());
    const std::string& kind = it->name[1];
    Product product{kind == "hf"     ? Format::f16
                    : kind == "bf"   ? Format::bf16
                    : kind == "tf32" ? Format::tf32
                                     : Format::f32};
    size_t a_row = 32, b_bytes = 512;
    if (product.operands == Format::f32) {
      product.b = precision(kind), product.a = precision(it->name[2]);
      const int depth = depth_of(product.b, product.a);
      a_row = depth * product.a.bits / 8, b_bytes = 2 * depth * product.b.bits;
    } else if (kind != it->name[2]) {
      refuse(it->text);
    }
    if (it->name[3] != "8")
      refuse(it->text);
    product.rows = std::atoi(it->name[4].c_str());
    product.result = result.type.bytes == 2 ? product.operands : Format::f32;
    product.c = c.type.bytes == 2 ? product.operands : Format::f32;
    const size_t count = 16 * product.rows;
    product(at(result, 0, count * result.type.bytes),
            c.variable < 0 ? nullptr : at(c, 0, count * c.type.bytes), at(b, 0, b_bytes),
            at(a, 0, product.rows * a_row));
  }

  /// Its shape is as in `d16.2x16x8nt`. With no variable for its data, it is a prefetch.
  void block(const Operand& data, const Operand& payload, bool stores) const {
    int bits, sizes[3];
    char order[3];
    const char* shape = it->shape.c_str();
    if (std::sscanf(shape, "d%d.%dx%dx%d%2s", &bits, sizes, sizes + 1, sizes + 2, order) != 5 &&
        (sizes[0] = 1, std::sscanf(shape, "d%d.%dx%d%2s", &bits, sizes + 1, sizes + 2, order) != 4))
      refuse(it->text);
    if (bits < 8 || (order[1] == 't' && bits > 16) || *std::min_element(sizes, sizes + 3) < 1)
      refuse(it->text);
    const BlockLayout layout{bits / 8, sizes[0], sizes[1], sizes[2],
                             order[0] == 't'   ? BlockOrder::transposed
                             : order[1] == 't' ? BlockOrder::vnni
                                               : BlockOrder::plain};
    const uint32_t* w;
    std::memcpy(&w, at(payload, 0, sizeof w), sizeof w);
    const Corner corner =
        corner_of(uint64_t{w[1]} << 32 | w[0], w[2], w[3], w[4], w[5] + it->x, w[6] + it->y);
    if (data.variable < 0)
      return prefetch_2d(corner, layout.bytes);
    move_block(at(data, 0, 0), size_of(data) - data.offset, layout, corner, stores);
  }

  /// Its shape is `d32`, `d32x4` or `d16u32`, for example.
  void local(const Operand& data, const Operand& offsets, bool stores) const {
    int bits = 0, depth = 1;
    std::sscanf(it->shape.c_str(), "d%dx%d", &bits, &depth);
    const bool is_padded = (bits == 8 || bits == 16) && it->shape.ends_with("u32");
    if (it->name.size() != 2 || it->name[1] != "slm" || it->shape.ends_with('t') ||
        (bits != 32 && !is_padded))
      refuse(it->text);
    const OneMessage message;
    for (int i = 0; i < it->size; i++)
      for (int j = 0; j < depth; j++) {
        char* const memory = address_of(uint32_t(bits_of(offsets, i) + 4 * j));
        char* const word = at(data, 4 * (j * it->size + i), 4);
        stores ? store(memory, word, bits / 8, bits / 8)
               : load(std::memset(word, 0, 4), memory, bits / 8, bits / 8);
      }
  }

  Thread& thread;
  const uint32_t operands;
  const Instruction* it = nullptr;
  static inline thread_local std::vector<char> declared;
};

/// Each lane does these by itself.
void synchronise(const Instruction& it) {
  const std::string_view name = it.name[0], option = it.name.back();
  if (name == "barrier")
    barrier(Team::group, no_fence);
  else if (name == "sbarrier" && option == "signal")
    barrier_signal();
  else if (name == "sbarrier" && option == "wait")
    barrier_wait();
  else if (name == "lsc_fence")
    fence(it.name.size() > 1 && it.name[1] == "slm" ? local_fence : global_fence);
  else if (name.starts_with("fence_"))
    fence(name == "fence_local" ? local_fence : name == "fence_sw" ? no_fence : global_fence);
  else
    refuse(it.text);
}

} // namespace

void run_visa(const char* text, const Register* operands, uint32_t count) {
  // A template has one text for all its constants and types.
  static thread_local std::map<std::vector<uint64_t>, Program> programs;
  static thread_local std::vector<uint64_t> key;
  key.assign(1, reinterpret_cast<uint64_t>(text));
  for (const Register* it = operands; it < operands + count; it++)
    key.push_back(it->use == Register::constant ? it->address
                                                : it->element_bytes << 8 | it->number);
  const Program& program = programs.try_emplace(key, text, operands, count).first->second;
  const auto has_operands = [](const Instruction& it) { return !it.operands.empty(); };
  if (std::ranges::none_of(program.instructions, has_operands))
    return static_cast<void>(std::ranges::for_each(program.instructions, synchronise));
  // A prefetch does nothing, unless its surface is checked.
  if (const Instruction& first = program.instructions[0];
      !checked && program.instructions.size() == 1 && first.name[0] == "lsc_load_block2d" &&
      first.operands[0].variable < 0)
    return;
  Thread::run(operands, count, [&](Thread& thread) {
    Machine machine(thread, count, program.variables);
    for (const Instruction& instruction : program.instructions)
      machine.run(instruction);
  });
}

void move_block_2d(void* lane, BlockLayout layout, Corner at, bool stores) {
  const int size = sub_group_size(), blocks = std::exchange(layout.blocks, 1);
  if (std::min({layout.bytes, blocks, layout.width, layout.height}) < 1)
    fail("a 2-D block is empty");
  // A lane has neighbouring elements of a row that is longer than the sub-group.
  const uint32_t unit = layout.bytes * std::max(layout.pack(), layout.pitch() / size);
  const uint32_t row = unit * size;
  const uint32_t bytes = (layout.rows() * layout.pitch() * layout.bytes + row - 1) / row * unit;
  const Register operand{reinterpret_cast<uint64_t>(lane), blocks * bytes, unit, Register::natural,
                         stores ? Register::in : Register::out};
  Thread::run(&operand, 1, [&](Thread& thread) {
    for (int i = 0; i < blocks; i++, at.x += layout.width)
      move_block(thread.data(0) + i * bytes * size, bytes * size, layout, at, stores);
  });
}

void multiply_matrices(const Register* operands, int depth, int flags) {
  // Each of these is A's flag, and the next bit is B's.
  constexpr int is_signed = 1, int8 = 0x10, int4 = 0x40, tf32 = 0x100, f16 = 0x400, bf16 = 0x1000;
  const auto both = [&](int flag) { return (flags & 3 * flag) == 3 * flag; };
  const auto precision = [&](int of) { return Precision{of & int8 ? 8 : 4, bool(of & is_signed)}; };
  Product product{both(f16)    ? Format::f16
                  : both(bf16) ? Format::bf16
                  : both(tf32) ? Format::tf32
                               : Format::f32};
  const int wanted_depth = both(f16) || both(bf16) ? 16
                           : both(tf32)            ? 8
                           : both(int8)            ? 32
                           : both(int4)            ? 64
                                                   : 0;
  if (depth != wanted_depth || sub_group_size() != 16)
    fail("it cannot model a sub-group's matrix product of these types, depth and sub-group size");
  product.result = product.c = operands[0].element_bytes == 2 ? product.operands : Format::f32;
  product.a = precision(flags), product.b = precision(flags >> 1);
  product.rows = operands[0].bytes / operands[0].element_bytes;
  Thread::run(operands, 4,
              [&](Thread& all) { product(all.data(0), all.data(1), all.data(2), all.data(3)); });
}

int* new_payload(const int* words) {
  static thread_local std::deque<std::array<int, 8>> payloads;
  static thread_local uint64_t group = 0;
  if (const uint64_t now = group_serial(); std::exchange(group, now) != now)
    payloads.clear();
  return static_cast<int*>(std::memcpy(payloads.emplace_back().data(), words, 8 * sizeof(int)));
}

void change_payload(int* payload, int index, int value, bool adds) {
  payload[index] = value + (adds ? payload[index] : 0);
}

} // namespace tch_xpu::executor
