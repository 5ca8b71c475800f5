// Reads inline assembly in vISA, the virtual instructions of Intel's GPUs.
#pragma once

#include <tch_xpu/executor/registers.hpp>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace tch_xpu::executor {
namespace {

struct Type {
  Register::Number number;
  uint32_t bytes;
  bool is_bfloat = false;
};

/// A variable, an element of it and a region from there on; or an immediate.
struct Operand {
  /// An operand of the `asm`, or after those a variable that it declares; -1 for an immediate.
  int variable = -1;
  Type type{};
  /// In bytes.
  size_t offset = 0;
  int vertical = 1, width = 1, horizontal = 0;
  bool is_absolute = false, is_negated = false;
  uint64_t bits = 0;
};

struct Instruction {
  std::string text;
  /// Its name, and what follows that after dots.
  std::vector<std::string> name;
  int size = 1, predicate = -1;
  std::vector<Operand> operands;
  /// What follows the colon of a message's data, and the offsets of its address.
  std::string shape;
  int x = 0, y = 0;
};

[[noreturn]] void refuse(const std::string& line) {
  fail(("it cannot model the inline assembly `" + line + "`").c_str());
}

class Program {
public:
  Program(std::string_view text, const Register* operands, uint32_t count) : variables(count) {
    for (uint32_t i = 0; i < count; i++)
      known["%" + std::to_string(i)] = {int(i), {operands[i].number, operands[i].element_bytes}};
    // The text begins with a mark, by which the build finds it.
    for (size_t at = text.find('\2') + 1; at <= text.size(); at++) {
      const bool is_operand = text.substr(at, 1) == "%" && std::isdigit(text[at + 1]);
      char* end;
      const size_t index = is_operand ? std::strtoul(&text[at + 1], &end, 10) : count;
      if (index < count && operands[index].use == Register::constant) {
        line += std::to_string(static_cast<int64_t>(operands[index].address));
        at = end - text.data() - 1;
      } else if (at < text.size() && text[at] != '\n') {
        line += text[at];
      } else {
        rest = std::string_view(line).substr(0, line.find("//"));
        read_line();
        line.clear();
      }
    }
  }

  std::vector<Instruction> instructions;
  uint32_t variables;

private:
  bool take(std::string_view wanted) {
    while (!rest.empty() && std::isspace(rest.front()))
      rest.remove_prefix(1);
    const bool found = rest.starts_with(wanted);
    rest.remove_prefix(found ? wanted.size() : 0);
    return found;
  }
  void expect(std::string_view wanted) {
    if (!take(wanted))
      refuse(line);
  }
  bool is_done() { return take(""), rest.empty(); }

  std::string word(bool lowers = true) {
    std::string found;
    for (take(""); !rest.empty() && (std::isalnum(rest[0]) || rest[0] == '_' || rest[0] == '%');
         rest.remove_prefix(1))
      found += lowers ? std::tolower(rest[0]) : rest[0];
    if (found.empty())
      refuse(line);
    return found;
  }

  int64_t number() {
    const bool is_negative = take("-");
    const std::string digits = word();
    char* end;
    const uint64_t value = std::strtoull(digits.c_str(), &end, digits.starts_with("0x") ? 16 : 10);
    if (*end)
      refuse(line);
    return is_negative ? -value : value;
  }

  Type type() {
    using enum Register::Number;
    static const std::map<std::string, Type> all = {
        {"ub", {natural, 1}}, {"uw", {natural, 2}}, {"ud", {natural, 4}}, {"uq", {natural, 8}},
        {"b", {integer, 1}},  {"w", {integer, 2}},  {"d", {integer, 4}},  {"q", {integer, 8}},
        {"hf", {real, 2}},    {"f", {real, 4}},     {"df", {real, 8}},    {"bf", {real, 2, true}}};
    const auto found = all.find(word());
    if (found == all.end())
      refuse(line);
    return found->second;
  }

  Operand variable() {
    const auto found = known.find(word(false));
    if (found == known.end())
      refuse(line);
    return found->second;
  }

  /// A predicate has a byte for each channel.
  void declaration() {
    const std::string name = word(false);
    Operand declared{-1, {Register::natural, 1}};
    while (!is_done()) {
      const std::string key = word();
      expect("=");
      if (key == "type") {
        declared.type = type();
      } else if (key == "alias") {
        expect("<");
        const Operand base = variable();
        expect(",");
        declared.variable = base.variable;
        declared.offset = base.offset + number();
        expect(">");
      } else {
        word();
      }
    }
    if (declared.variable < 0)
      declared.variable = variables++;
    known[name] = declared;
  }

  Operand operand(Instruction& instruction) {
    if (take("flat[")) {
      const Operand address = variable();
      if (take("+(")) {
        instruction.x = number();
        expect(",");
        instruction.y = number();
        expect(")");
      }
      expect("]");
      take(":a32");
      return address;
    }
    const bool is_both = take("(-abs)");
    const bool is_absolute = is_both || take("(abs)"), is_negated = is_both || take("(-)");
    Operand it;
    if (is_done())
      refuse(line);
    if (rest[0] == '-' || std::isdigit(rest[0])) {
      const bool is_bits = rest.starts_with("0x");
      it.bits = number();
      expect(":");
      if (it.type = type(); it.type.number == Register::real && !is_bits)
        refuse(line);
      return it;
    }
    if (!take("%%null") && !take("%null"))
      it = variable();
    it.is_absolute = is_absolute, it.is_negated = is_negated;
    if (rest.starts_with("(") && take("(")) {
      it.offset += 64 * number();
      expect(",");
      it.offset += it.type.bytes * number();
      expect(")");
    } else if (take(".")) {
      it.offset += number();
    } else if (take(":")) {
      instruction.shape = word();
      if (take("."))
        instruction.shape += "." + word();
    }
    if (take("<")) {
      it.vertical = number();
      if (take(";")) {
        it.width = std::max<int64_t>(number(), 1);
        expect(",");
        it.horizontal = number();
      }
      expect(">");
    }
    return it;
  }

  void read_line() {
    while (take("{") || take("}"))
      ;
    if (is_done())
      return;
    if (take(".decl"))
      return declaration();
    Instruction it{line};
    if (take("(")) {
      it.predicate = variable().variable;
      expect(")");
    }
    do
      it.name.push_back(word());
    while (take("."));
    if (take("(")) {
      if (const std::string mask = word(); mask != "m1" && !mask.ends_with("_nm"))
        refuse(line);
      expect(",");
      it.size = number();
      expect(")");
    }
    while (!is_done() && !take("}"))
      it.operands.push_back(operand(it));
    if (it.size < 1 || it.size > 32)
      refuse(line);
    instructions.push_back(it);
  }

  std::map<std::string, Operand> known;
  std::string line;
  std::string_view rest;
};

} // namespace
} // namespace tch_xpu::executor
