// Tells `tch-xpu emulate` of launches and faults.
#pragma once

#include <tch_xpu/executor/runtime/emulator.hpp>

#include <atomic>
#include <cerrno>
#include <fcntl.h>
#include <link.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

namespace emulator {

using namespace tch_xpu::executor;

/// The options of checked mode, or null.
inline const char* checks() {
  const char* text = std::getenv("TCH_XPU_EMULATE_CHECKS");
  return text && *text ? text : nullptr;
}

/// All processes of the command share them.
struct Counts {
  std::atomic<uint64_t> launches, untold, samples;

  static Counts& get() {
    static Counts& shared = []() -> Counts& {
      const char* folder = std::getenv("TCH_XPU_EMULATE_REPORT");
      const int file = folder ? open((folder + std::string("/counts")).c_str(), O_RDWR) : -1;
      void* mapped = mmap(nullptr, sizeof(Counts), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
      close(file);
      // The process may have outlived the command.
      return mapped == MAP_FAILED ? *new Counts{} : *static_cast<Counts*>(mapped);
    }();
    return shared;
  }
};

inline std::string file_of(const void* image) {
  Dl_info found;
  link_map* object;
  if (!image || !dladdr1(image, &found, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP))
    return "";
  return *object->l_name ? object->l_name : "/proc/" + std::to_string(getpid()) + "/exe";
}

/// The command reads the source lines now, since the file may be gone by the end.
inline std::string report(std::span<const Finding> findings, const char* kernel,
                          const void* image) {
  Counts::get().untold++;
  const std::string file = file_of(image);
  const char* const arguments[] = {std::getenv("TCH_XPU_EMULATE_COMMAND"),
                                   "emulated",
                                   "report",
                                   "--",
                                   kernel,
                                   file.c_str(),
                                   nullptr};
  int in = memfd_create("findings", MFD_CLOEXEC), out[2] = {-1, -1};
  pid_t child = 0;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const bool runs =
      arguments[0] && pipe2(out, O_CLOEXEC) == 0 &&
      size_t(pwrite(in, findings.data(), findings.size_bytes(), 0)) == findings.size_bytes() &&
      posix_spawn_file_actions_adddup2(&actions, in, STDIN_FILENO) == 0 &&
      posix_spawn_file_actions_adddup2(&actions, out[1], STDOUT_FILENO) == 0 &&
      posix_spawn(&child, arguments[0], &actions, nullptr, const_cast<char**>(arguments),
                  environ) == 0;
  posix_spawn_file_actions_destroy(&actions);
  for (const int end : {in, out[1]})
    close(end);
  std::string message;
  char piece[1024];
  for (ssize_t count; runs && (count = TEMP_FAILURE_RETRY(read(out[0], piece, sizeof piece))) > 0;)
    message.append(piece, count);
  close(out[0]);
  if (runs)
    TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
  // The program may reap children itself, so a last line break stands for the command's status.
  if (!message.ends_with('\n'))
    return kernel + std::string(": ") + findings[0].first.detail;
  Counts::get().untold--;
  message.pop_back();
  return message;
}

} // namespace emulator
