// Checked mode: judges a launch by the limits of the GPUs that it is meant for.
#pragma once

#include <tch_xpu/executor/runtime/check/reports.hpp>
#include <tch_xpu/executor/runtime/emulator.hpp>
#include <tch_xpu/executor/runtime/table.hpp>

// The build defines it if the GPU's compiler is asked for 256 registers.
extern "C" __attribute__((weak, visibility("hidden"))) const char tch_xpu_large_registers;

namespace tch_xpu::executor {

/// A launch must fit each GPU. A feature needs only one: a dispatcher may choose among kernels.
class Hardware {
public:
  Hardware() = default;
  explicit Hardware(int device) {
    if (device >= 0)
      targets = {Emulator::get()->target(device), 1};
    else
      for (auto* all = ask_tables([](const Table& it) { return it.targets; });
           all[targets.size()].name;)
        targets = {all, targets.size() + 1};
    least_slm = &*std::ranges::min_element(targets, {}, &Target::slm_bytes);
    for (const Target& it : targets)
      features |= it.features;
  }

  static uint32_t registers_of(const Launch& launch) {
    return launch.registers ? launch.registers : &tch_xpu_large_registers ? 256 : 128;
  }

  /// From the dispatcher, which has the line.
  void judge(const Launch& launch, Reports& reports) const {
    const auto report = [&](auto... text) {
      reports.report_outside(FaultKind::hardware, reports.sites.of_host(), {}, text...);
    };
    const bool is_large = registers_of(launch) == 256;
    const Grid& grid = launch.grid;
    for (const Target& it : targets) {
      // The GPU's compiler makes sub-groups wide enough if it may. Narrow engines come in greater
      // numbers.
      const uint32_t lanes = grid.is_esimd ? 1 : it.lanes == 16 ? launch.required_lanes : 0;
      const uint32_t threads = lanes ? (grid.group_size - 1) / lanes + 1 : 0;
      if (threads > it.group_threads[is_large])
        return report("a work-group has %u threads, and %s runs at most %u with %u registers",
                      threads, it.name, it.group_threads[is_large], is_large ? 256 : 128);
    }
    size_t slm = launch.scratch_bytes;
    for (const Binding& binding : launch.bindings)
      slm += binding.local ? binding.elements() * binding.element_bytes : 0;
    if (!fits(slm))
      report(too_much_slm, slm, least_slm->name, least_slm->slm_bytes);
  }

  bool fits(size_t slm_bytes) const { return slm_bytes <= least_slm->slm_bytes; }
  void report_slm(size_t bytes, Reports& reports) const {
    reports.report(FaultKind::hardware, {}, too_much_slm, bytes, least_slm->name,
                   least_slm->slm_bytes);
  }

  bool has(Feature feature) const { return features >> static_cast<int>(feature) & 1; }
  void report_lack(Feature feature, Reports& reports) const {
    reports.report(FaultKind::hardware, {}, "%s has no %s", targets[0].name,
                   feature == Feature::block_2d ? "2-D block messages"
                   : feature == Feature::dpas_8 ? "dpas of 8 columns"
                   : feature == Feature::dpasw  ? "dpasw"
                                                : "dpas of 16 columns");
  }

private:
  static constexpr char too_much_slm[] =
      "a work-group has %zu bytes of SLM, and %s gives it at most %u";

  std::span<const Target> targets;
  const Target* least_slm = nullptr;
  uint32_t features = 0;
};

} // namespace tch_xpu::executor
