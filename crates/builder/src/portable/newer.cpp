// What glibc and libstdc++ have gained since manylinux_2_28, and their headers call unasked.
#include <ios>
#include <new>

#include <pthread.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

// With the linker's --wrap, this sends each call of `name` to that version of it.
#define FIRST_VERSION(name, version)                                                               \
  asm(".symver first_" #name ", " #name "@GLIBC_" version                                          \
      "\n.pushsection .text\n.weak __wrap_" #name "\n.hidden __wrap_" #name                        \
      "\n.type __wrap_" #name ", @function\n__wrap_" #name ": jmp first_" #name                    \
      "@PLT\n.popsection");

// Names by `asm`, so that no declaration in a header has a say.
#define DEFINE(symbol, ...)                                                                        \
  __attribute__((weak, visibility("hidden"))) __VA_ARGS__ asm(symbol);                             \
  __VA_ARGS__

namespace tch_xpu_portable {

// 0 is always a safe answer.
__attribute__((weak,
               visibility("hidden"))) char is_single_threaded asm("__libc_single_threaded") = 0;

DEFINE("gettid", int thread_id()) { return syscall(SYS_gettid); }
DEFINE("stat64", int of_path(const char* path, void* to)) { return syscall(SYS_stat, path, to); }
DEFINE("lstat64", int of_link(const char* path, void* to)) { return syscall(SYS_lstat, path, to); }
DEFINE("fstat64", int of_file(int file, void* to)) { return syscall(SYS_fstat, file, to); }
DEFINE("fstatat64", int of_entry(int folder, const char* path, void* to, int flags)) {
  return syscall(SYS_newfstatat, folder, path, to, flags);
}

static timespec by_calendar(clockid_t clock, const timespec* until) {
  timespec now, real;
  clock_gettime(clock, &now);
  clock_gettime(CLOCK_REALTIME, &real);
  const long second = 1000000000, nanos = real.tv_nsec + until->tv_nsec - now.tv_nsec + second;
  return {real.tv_sec + (until->tv_sec - now.tv_sec) - 1 + nanos / second, nanos % second};
}
DEFINE("pthread_cond_clockwait", int wait_until(pthread_cond_t* condition, pthread_mutex_t* mutex,
                                                clockid_t clock, const timespec* until)) {
  const timespec real = by_calendar(clock, until);
  return pthread_cond_timedwait(condition, mutex, &real);
}
DEFINE("pthread_mutex_clocklock",
       int lock_until(pthread_mutex_t* mutex, clockid_t clock, const timespec* until)) {
  const timespec real = by_calendar(clock, until);
  return pthread_mutex_timedlock(mutex, &real);
}

// C23 changed only how these read "0b1".
#define BEFORE_C23(name, Result)                                                                   \
  Result old_##name(const char*, char**, int) asm(#name);                                          \
  DEFINE("__isoc23_" #name, Result new_##name(const char* text, char** end, int base)) {           \
    return old_##name(text, end, base);                                                            \
  }
BEFORE_C23(strtol, long)
BEFORE_C23(strtoll, long long)
BEFORE_C23(strtoul, unsigned long)
BEFORE_C23(strtoull, unsigned long long)

DEFINE("_ZSt28__throw_bad_array_new_lengthv", void too_long()) {
  throw std::bad_array_new_length();
}

// A unique_lock begins with its mutex.
DEFINE("_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE",
       void wait(pthread_cond_t* condition, pthread_mutex_t** lock)) {
  pthread_cond_wait(condition, *lock);
}

// An exception_ptr is one pointer. Copying it adds a reference, and destroying it drops one.
void copy(void** to, void* const* from) asm("_ZNSt15__exception_ptr13exception_ptrC1ERKS0_");
void destroy(void** pointer) asm("_ZNSt15__exception_ptr13exception_ptrD1Ev");
DEFINE("_ZNSt15__exception_ptr13exception_ptr9_M_addrefEv", void add_reference(void** pointer)) {
  void* second;
  copy(&second, pointer);
}
DEFINE("_ZNSt15__exception_ptr13exception_ptr10_M_releaseEv", void release(void** pointer)) {
  destroy(pointer);
  *pointer = nullptr;
}

// PyTorch's checks write their messages with these. A string is returned through the first
// argument.
#define STREAM "St7__cxx1119basic_ostringstreamIcSt11char_traitsIcESaIcEE"
void construct_in_mode(void* stream, int mode) asm("_ZN" STREAM "C1ESt13_Ios_Openmode");
void* text_of_any(void* text, const void* stream) asm("_ZNK" STREAM "3strEv");
DEFINE("_ZN" STREAM "C1Ev", void construct(void* stream)) {
  construct_in_mode(stream, std::ios_base::out);
}
DEFINE("_ZNKR" STREAM "3strEv", void* text_of(void* text, const void* stream)) {
  return text_of_any(text, stream);
}

// From GCC 13 on, <iostream> names this to say that the library sets up its streams. libsycl has.
DEFINE("_ZSt21ios_base_library_initv", void streams()) {}

} // namespace tch_xpu_portable
