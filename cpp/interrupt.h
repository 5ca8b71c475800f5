// Lets Ctrl-C stop a launch on the CPU executor.
#pragma once

#include <cstddef>

namespace tch_xpu {

// `Call::Step` of the executor's runtime. Images of the first release know the first four, and take
// no harm from the others outside a call.
enum class Step { begins, may_stray, has_returned, queue_is_idle, will_tell, stop, resume };

// Tells the image whose `tch_xpu_call_v1` has this address, unless that is 0.
// `begins` takes the queue, and `will_tell` a function.
inline bool tell(std::size_t executor, Step step, std::size_t argument = 0) {
  return executor && reinterpret_cast<bool (*)(Step, std::size_t)>(executor)(step, argument);
}

// Lasts for one launch. If that is the main thread's, so many SIGINTs stop it, unless that is 0.
// The process's own handler gets each of them too.
class CtrlC {
public:
  explicit CtrlC(unsigned presses);
  CtrlC(const CtrlC&) = delete;
  ~CtrlC() { end(); }

  // For a wait before the launch: throws if it is to stop.
  void poll() const;
  // The launch is about to call a dispatcher of this image.
  void guard(std::size_t executor) const;
  // Its work is done, and the image's kernels may run again.
  void end();

private:
  [[maybe_unused]] bool is_wanted;
};

} // namespace tch_xpu
