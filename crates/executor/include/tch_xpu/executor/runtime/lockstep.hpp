// Loads the code of Intel's compiler for CPUs, and runs it on the executor's own threads and
// stacks. So a trap, a stray access and Ctrl-C end the launch as they do for any kernel.
#pragma once

#include <tch_xpu/executor/dpas_kernels.hpp>
#include <tch_xpu/executor/runtime/scheduler.hpp>
#include <tch_xpu/executor/runtime/table.hpp>

#include <dlfcn.h>
#include <link.h>
#include <mutex>
#include <string_view>

namespace tch_xpu::executor {
namespace {

/// What follows a kernel's parameters, in each binary version that the build accepts.
struct ImplicitArguments {
  struct Sizes {
    size_t global[3], local[3], last_local[3], groups[3];
  };
  size_t dimensions, offset[3];
  Sizes asked;
  void* unused[2];
  Sizes used;
  size_t reserved[8];
};

struct GroupArguments {
  size_t group[3];
  char* memory;
};

/// A function of the C library, or of the vector math that lies beside Intel's OpenCL driver.
void* import(const char* symbol) {
  constexpr std::string_view math = "__ocl_svml_";
  if (!std::string_view(symbol).starts_with(math))
    return dlsym(RTLD_DEFAULT, symbol);
  std::string folder;
  const auto visit = [](dl_phdr_info* object, size_t, void* folder) -> int {
    const std::string_view path = object->dlpi_name;
    const size_t slash = path.rfind("/libintelocl.so");
    if (slash != path.npos)
      *static_cast<std::string*>(folder) = path.substr(0, slash);
    return slash != path.npos;
  };
  if (!dl_iterate_phdr(visit, &folder))
    return nullptr;
  // Two characters name the instructions, in the symbol and in the file.
  const std::string file = "/libocl_svml_" + std::string(symbol + math.size(), 2) + ".so";
  void* library = dlopen((folder + file).c_str(), RTLD_NOW | RTLD_LOCAL);
  return library ? dlsym(library, symbol) : nullptr;
}

char* load(const LockstepCode& code) {
  auto memory = std::make_unique<Mapping>(code.size);
  std::memcpy(memory->start, code.bytes, code.size);
  for (const Fixup* fixup = code.fixups; fixup->position < code.size; fixup++) {
    const void* target = fixup->symbol ? import(fixup->symbol) : memory->start;
    if (!target)
      return nullptr;
    uintptr_t word;
    std::memcpy(&word, memory->start + fixup->position, sizeof word);
    word += reinterpret_cast<uintptr_t>(target);
    std::memcpy(memory->start + fixup->position, &word, sizeof word);
  }
  if (mprotect(memory->start, code.size, PROT_READ | PROT_EXEC) != 0)
    return nullptr;
  KernelCode::own.adopt(memory->start, code.size);
  return memory.release()->start;
}

/// In the place of a kernel's own entry point.
void run_in_lockstep() {
  Scheduler& s = *Scheduler::current;
  const Launch& launch = *s.launch;
  if (s.slm_reserved + launch.lockstep_slm > max_slm_bytes)
    fail("the work-group asks for more than 128 KiB of shared local memory");
  ImplicitArguments implicit{static_cast<size_t>(s.grid.dimensions)};
  for (int d = 0; d < 3; d++) {
    implicit.offset[d] = s.grid.offset[d];
    implicit.asked.global[d] = s.grid.global[d];
    implicit.asked.local[d] = implicit.asked.last_local[d] = s.grid.local[d];
    implicit.asked.groups[d] = s.grid.groups[d];
  }
  implicit.used = implicit.asked;
  alignas(64) char arguments[max_lockstep_captures + sizeof implicit];
  std::memcpy(arguments, s.functor, launch.functor_bytes);
  std::memcpy(arguments + (launch.functor_bytes + 7) / 8 * 8, &implicit, sizeof implicit);
  using Function = void (*)(const char*, const GroupArguments*, void*);
  GroupArguments own{{s.group[0], s.group[1], s.group[2]}, s.lockstep_memory->start};
  s.next_item = s.grid.group_size;
  for (; s.group_linear < s.group_end; s.group_linear++) {
    reinterpret_cast<Function>(launch.lockstep)(arguments, &own, nullptr);
    for (int d = 0; d < 3 && ++own.group[d] == s.grid.groups[d]; d++)
      own.group[d] = 0;
  }
}

/// Has the launch run in lockstep, if there is code for it and that makes the same sub-groups.
void choose_lockstep(Launch& launch) {
  const LockstepKernel* kernel =
      ask_tables([&](const Table& it) { return it.lockstep_kernel(launch.id, has_avx512); });
  if (!kernel)
    return;
  const Grid& grid = launch.grid;
  // Intel's compiler ends a sub-group with its row, where a GPU goes on with the next.
  const bool rows_fit =
      grid.local[0] % grid.sub_group_size == 0 || grid.local[0] == grid.group_size;
  if (kernel->sub_group_size && (kernel->sub_group_size != grid.sub_group_size || !rows_fit))
    return;
  LockstepCode& code = *kernel->code;
  if (!__atomic_load_n(&code.was_loaded, __ATOMIC_ACQUIRE)) {
    static std::mutex loading;
    const std::lock_guard lock(loading);
    code.start = code.was_loaded ? code.start : load(code);
    __atomic_store_n(&code.was_loaded, true, __ATOMIC_RELEASE);
  }
  if (!code.start)
    return;
  launch.entry = run_in_lockstep;
  launch.lockstep =
      code.start + (grid.local[0] % kernel->width ? kernel->entry : kernel->wide_entry);
  launch.lockstep_slm = kernel->slm_bytes;
}

} // namespace
} // namespace tch_xpu::executor
