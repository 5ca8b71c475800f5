// The GPUs of `tch-xpu emulate`, as an adapter for Unified Runtime. They have memory and queues,
// and run no code: kernels go to the CPU executor, which the emulated compiler links into each
// program.

#include "queue.hpp"

#include <string_view>
#include <utility>

namespace emulator {
namespace {

/// The parts of the loader's table have the functions in this order.
constexpr std::string_view names[] = {
#define _UR_API(name) #name,
#include TCH_XPU_FUNCTIONS
#undef _UR_API
};

template <size_t Index> ur_result_t unsupported() {
  constexpr std::string_view name = names[Index];
  if (name.starts_with("urProgramCreate"))
    return Memory::fail("unknown",
                        "it is GPU code, which an emulated GPU cannot run; build it under "
                        "tch-xpu emulate, with the icpx on PATH");
  return refuse("the emulated GPU has no " + std::string(name));
}

template <size_t... Index>
ur_result_t fill_part(void** part, std::string_view name, std::index_sequence<Index...>) {
  void* const absent[] = {reinterpret_cast<void*>(unsupported<Index>)...};
  const bool is_experimental = name.ends_with("Exp");
  name.remove_suffix(is_experimental ? 3 : 0);
  for (size_t i = 0; i < std::size(names); i++) {
    const auto found = implemented().find(std::string(names[i]));
    if (names[i].starts_with(name) && names[i].ends_with("Exp") == is_experimental)
      *part++ = found == implemented().end() ? absent[i] : found->second;
  }
  return ok;
}

/// That list leaves out some experimental commands. So the place of the one that is implemented is
/// found by a call through the loader.
thread_local bool is_asking = false;
thread_local size_t timestamp_place;

template <size_t Place>
ur_result_t experimental_command(ur_queue_handle_t queue, bool, uint32_t, const ur_event_handle_t*,
                                 ur_event_handle_t* event) {
  if (std::exchange(is_asking, false))
    return timestamp_place = Place, ok;
  static const auto record = reinterpret_cast<decltype(&urEnqueueTimestampRecordingExp)>(
      dlsym(dlopen("libur_loader.so.0", RTLD_NOW), "urEnqueueTimestampRecordingExp"));
  ur_event_handle_t unused;
  is_asking = true;
  record(queue, false, 0, nullptr, &unused);
  return !std::exchange(is_asking, false) && timestamp_place == Place
             ? done(event)
             : refuse("the emulated GPU has no such experimental command");
}

IMPLEMENT(urDeviceSelectBinary, [](auto, auto, auto, auto chosen) { return *chosen = 0, ok; });
IMPLEMENT(urPlatformGetBackendOption, [](auto, auto, auto option) { return *option = "", ok; });

bool note_launch(int device, uint32_t sub_group_size) {
  Counts::get().launches++;
  return device < 0 || sub_group_size == 0 ||
         (sub_group_size >= devices()[device].limits.lanes && sub_group_size <= 32);
}

Emulator interface() {
  CheckOptions options{};
  Choice choice{};
  if (checks())
    std::sscanf(checks(), "%u %u %lu %lu %lu", &options.allowed, &options.poison, &choice.seed,
                &choice.sample, &choice.tolerated);
  const auto target = [](int device) -> const Target* { return &devices()[device].limits; };
  const auto note_sample = [] { Counts::get().samples++; };
  return {checks() != nullptr, options,     choice,      target,
          find_region,         note_launch, note_sample, report};
}

} // namespace
} // namespace emulator

extern "C" {

extern const tch_xpu::executor::Emulator tch_xpu_emulator_v1 = emulator::interface();

// The loader asks for each part of its table.
#define PART(name)                                                                                 \
  ur_result_t urGet##name##ProcAddrTable(ur_api_version_t, void** part) {                          \
    using namespace emulator;                                                                      \
    table = std::string_view(#name) == "Adapter" ? part : table;                                   \
    return fill_part(part, "ur" #name, std::make_index_sequence<std::size(names)>());              \
  }
PART(Adapter)
PART(Platform)
PART(Device)
PART(Context)
PART(Queue)
PART(Event)
PART(Program)
PART(Mem)
PART(Enqueue)
PART(USM)
PART(USMExp)
PART(UsmP2PExp)

ur_result_t urGetEnqueueExpProcAddrTable(ur_api_version_t, void** part) {
  [&]<size_t... Place>(std::index_sequence<Place...>) {
    ((part[Place] = reinterpret_cast<void*>(emulator::experimental_command<Place>)), ...);
  }(std::make_index_sequence<7>());
  return emulator::ok;
}
}
