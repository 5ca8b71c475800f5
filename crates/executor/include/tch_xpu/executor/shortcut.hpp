// The launches that a queue makes itself. A command group costs microseconds even if its kernel has
// run at once, so the common launch gets none until it needs a host task.
#pragma once

#include <sycl/event.hpp>
#include <sycl/kernel.hpp>
#include <tch_xpu/executor/submit.hpp>

namespace tch_xpu::executor {

/// It stands in for a queue's `submit`, and for the handler.
template <class Queue> class Shortcut {
public:
  explicit Shortcut(Queue& queue) : queue(queue) {}

  template <class Command, class Location>
  sycl::event operator()(const Command& command, const Location& location) {
    return offer(command) && is_launched ? event : queue.submit(command, location);
  }

  /// Returns whether it has run `command`. An emulated GPU's events have times, and so are real.
  template <class Command> bool offer([[maybe_unused]] const Command& command) {
#ifndef __SYCL_DEVICE_ONLY__
    if (!is_emulated()) {
      const Submission submission(queue);
      return command(*this), true;
    }
#endif
    return false;
  }

  template <class Events> void depends_on(const Events&) { has_dependency = true; }

  template <class Task> void host_task(Task task) {
    event = queue.submit([&](auto& handler) { handler.host_task(std::move(task)); });
  }

  /// It leaves all but a range and a kernel to a real handler.
  template <class, class... All> void parallel_for(const All&...) {}

  using NoProperties = sycl::ext::oneapi::experimental::empty_properties_t;

  template <class Given, class Range, class Functor>
  void parallel_for(const Range& range, const NoProperties&, const Functor& functor) {
    parallel_for<Given>(range, functor);
  }

  template <class Given, class Range, class Functor>
  void parallel_for(const Range& range, const Functor& functor) {
    using Name = typename sycl::detail::get_kernel_name_t<Given, Functor>::name;
    if constexpr (!has_properties<Functor>(0))
      if ((is_launched = !has_dependency))
        submit<sycl::detail::WrapAs::parallel_for, Name, void, NoProperties>(*this, functor, range);
  }

  /// It is complete, unless there is a host task.
  sycl::event event;

private:
  template <class Functor, class Tag = sycl::ext::oneapi::experimental::properties_tag>
  static constexpr auto has_properties(int) -> decltype(std::declval<Functor>().get(Tag{}), true) {
    return true;
  }
  template <class> static constexpr bool has_properties(...) { return false; }

  Queue& queue;
  bool has_dependency = false, is_launched = false;
};

/// A launch that a queue would make with no handler, over the sizes that `view` points to.
template <sycl::detail::WrapAs Form, class Name, class Element, class Properties, int Dims,
          bool WantsEvent, class Queue, class View, class Functor, class Events, class Location>
auto submit_direct(Queue queue, const View& view, const Functor& functor, const Events& after,
                   const Properties& properties, const Location& location) {
  const auto command = [&](auto& handler) {
    note_properties(properties);
    const auto read = [](auto sizes, const size_t* from) {
      for (int d = 0; d < Dims; d++)
        sizes[d] = from[d];
      return sizes;
    };
    const auto range = sycl::detail::InitializedVal<Dims, sycl::range>::template get<0>();
    if constexpr (Form == sycl::detail::WrapAs::single_task)
      submit<Form, Name, Element, Properties>(handler, functor);
    else if constexpr (std::is_same_v<Element, sycl::nd_item<Dims>>)
      submit<Form, Name, Element, Properties>(
          handler, functor,
          sycl::nd_range<Dims>(read(range, view.MGlobalSize), read(range, view.MLocalSize),
                               read(sycl::id<Dims>(), view.MOffset)));
    else
      submit<Form, Name, Element, Properties>(handler, functor, read(range, view.MGlobalSize));
  };
  Shortcut<Queue> shortcut(queue);
  const auto in_group = [&](auto& handler) {
    for (const auto& event : after)
      handler.depends_on(event);
    command(handler);
  };
  [[maybe_unused]] auto event =
      after.empty() && shortcut.offer(command) ? shortcut.event : queue.submit(in_group, location);
  if constexpr (WantsEvent)
    return event;
}

} // namespace tch_xpu::executor
