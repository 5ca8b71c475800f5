#include "tch-xpu/cpp/call.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <exception>
#include <stdexcept>
#include <string>
#include <utility>

#include "tch-xpu/cpp/sycl.h"
#include "tch-xpu/src/sys/call.rs.h"

// Every parameter of a dispatcher is one register or one 8-byte stack slot, and in both x86-64
// conventions the caller pops the stack. So one prototype that fills all argument registers and
// enough slots serves every dispatcher. libffi would do the same, but it classifies the arguments
// anew in each call, which costs more than all of a launch's checks, and it needs `make` to build.
#if !defined(__x86_64__) && !defined(_M_X64)
#error "tch-xpu, like Intel's SYCL runtime, needs x86-64"
#endif

namespace tch_xpu {
namespace {

using Word = std::uint64_t;
using Status = const char*;

constexpr std::size_t max_params = 64; // tch_xpu_abi::signature::MAX_PARAMS

Word word_at(const Call& call, std::size_t index, Word queue) {
  return index == call.queue_index ? queue : call.words[index];
}

#ifdef _WIN32

// Parameters have fixed positions. A variadic call puts each of the first four doubles into both
// its integer and its vector register, so the callee finds it whichever type it has.
template <std::size_t... I>
Status call_positions(std::size_t function, const Word* words, std::index_sequence<I...>) {
  return reinterpret_cast<Status (*)(...)>(function)(std::bit_cast<double>(words[I])...);
}

Status call_function(const Call& call, Word queue) {
  Word words[max_params] = {};
  for (std::size_t index = 0; index < call.count; ++index)
    words[index] = word_at(call, index, queue);
  return call_positions(call.function, words, std::make_index_sequence<max_params>());
}

#else

// Integers and floats fill their own registers in order; the rest goes to the stack in order.
Status call_function(const Call& call, Word queue) {
  Word i[6] = {};
  double f[8] = {};
  std::array<Word, max_params> stack;
  std::size_t ints = 0, floats = 0, slots = 0;
  for (std::size_t index = 0; index < call.count; ++index) {
    const Word word = word_at(call, index, queue);
    const bool is_float = call.float_mask >> index % 64 & 1;
    if (is_float && floats < std::size(f))
      f[floats++] = std::bit_cast<double>(word);
    else if (!is_float && ints < std::size(i))
      i[ints++] = word;
    else
      stack[slots++] = word;
  }
  const auto with = [&](auto... rest) {
    using Function = Status (*)(Word, Word, Word, Word, Word, Word, double, double, double, double,
                                double, double, double, double, decltype(rest)...);
    return reinterpret_cast<Function>(call.function)(i[0], i[1], i[2], i[3], i[4], i[5], f[0], f[1],
                                                     f[2], f[3], f[4], f[5], f[6], f[7], rest...);
  };
  if (slots == 0)
    return with();
  std::fill(stack.begin() + slots, stack.end(), 0);
  return with(stack); // A struct this large is passed as consecutive stack slots.
}

#endif

} // namespace

void invoke(const Call& call, std::size_t queue) {
  using Generic = Status (*)(std::size_t, const Word*, std::size_t);
  const Status status =
      call.context ? reinterpret_cast<Generic>(call.function)(call.context, call.words, queue)
                   : call_function(call, queue);
  if (call.returns_message && status)
    throw std::runtime_error(status);
  const auto code = static_cast<std::int32_t>(reinterpret_cast<std::uintptr_t>(status));
  if (call.returns_code && code != 0)
    throw std::runtime_error("it returned the status " + std::to_string(code));
}

void run_on_cpu(const Call& call, std::uint8_t presses) {
  const std::size_t queue = cpu_queue();
  CtrlC ctrl_c(presses);
  const CpuTurn turn(call.executor, ctrl_c);
  const auto step = [&](Step step) { return tell(call.executor, step); };
  ctrl_c.guard(call.executor);
  tell(call.executor, Step::begins, queue);
  std::exception_ptr failure;
  bool strays = false;
  try {
    invoke(call, queue);
    strays = step(Step::may_stray) && is_empty(queue) && step(Step::may_stray);
  } catch (...) {
    failure = std::current_exception();
  }
  step(Step::has_returned);
  // What it submitted before it failed must not outlive the tensors, nor fail the next launch.
  try {
    wait(queue);
  } catch (...) {
    failure = failure ? failure : std::current_exception();
  }
  strays |= step(Step::queue_is_idle);
  ctrl_c.end();
  if (failure)
    std::rethrow_exception(failure);
  if (strays)
    throw std::runtime_error("it left work on a queue of its own, which torch does not wait for. "
                             "Submit to the queue that it is given");
}

} // namespace tch_xpu
