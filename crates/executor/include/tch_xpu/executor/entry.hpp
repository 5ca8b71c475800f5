// A kernel's entry point: the loop over work-items, into which the kernel is inlined.
#pragma once

#include <tch_xpu/executor/state.hpp>

namespace tch_xpu::executor {

/// A kernel may take a `kernel_handler` last.
template <class Functor, class... Element>
TCH_XPU_INLINE void call(const Functor& functor, const Element&... element) {
  if constexpr (std::is_invocable_v<const Functor&, Element...>) [[clang::always_inline]]
    functor(Element(element)...);
  else [[clang::always_inline]]
    functor(Element(element)..., sycl::kernel_handler());
}

/// Has the compiler check the function object and list its captures in the integration header. It
/// takes a kernel's attributes only from a function that this one calls itself.
template <class Name, class Element, class Functor>
[[clang::sycl_kernel]] void describe(const Functor& functor) {
  using sycl::detail::Builder, sycl::detail::declptr;
  constexpr bool has_handler =
      sycl::detail::KernelLambdaHasKernelHandlerArgT<Functor, Element>::value;
  if (false) {
    if constexpr (std::is_void_v<Element> && has_handler)
      functor(sycl::kernel_handler());
    else if constexpr (std::is_void_v<Element>)
      functor();
    else if constexpr (has_handler)
      functor(Builder::getElement(declptr<Element>()), sycl::kernel_handler());
    else
      functor(Builder::getElement(declptr<Element>()));
  }
}

/// Defines `enter(Entry<Id>)`. Only the kernel's id is in that name: its types may have no linkage.
template <uint64_t Id, class Runner> struct Definition {
  friend __attribute__((sycl_device, used)) void enter(Entry<Id>) { Runner()(); }
};

/// A copy that the kernel's stores cannot alias, so that its captures can stay in registers.
template <class Functor> class Captures {
  alignas(Functor) char bytes[sizeof(Functor)];

public:
  TCH_XPU_INLINE explicit Captures(const Worker& w) {
    __builtin_memcpy(bytes, w.functor, sizeof bytes);
  }
  TCH_XPU_INLINE const Functor& operator*() const {
    return *reinterpret_cast<const Functor*>(bytes);
  }
};

template <int Dims> TCH_XPU_INLINE void begin_item(Worker& w) {
  uint32_t rest = w.next_item++;
  if constexpr (checked)
    if (w.is_shuffled)
      rest = shuffled_item(rest);
  w.item = {rest, {0, 0, 0}, w.slm_reserved, 0, 0};
  if (w.has_item_variables)
    reset_item_variables();
  for (int d = 0; d + 1 < Dims; d++) {
    w.item.local[d] = rest % static_cast<uint32_t>(w.grid.local[d]);
    rest /= static_cast<uint32_t>(w.grid.local[d]);
  }
  w.item.local[Dims - 1] = rest;
}

/// `single_task`.
template <class Functor, class Element, class... Ranges> struct Runner {
  void operator()() const {
    Worker& w = worker();
    begin_item<1>(w);
    call(*Captures<Functor>(w));
    w.group_linear = w.group_end;
  }
};

/// `parallel_for` over work-groups. A work-item that must wait keeps this call's stack, and the
/// scheduler calls the entry point again, on another, for the work-items after it.
template <class Functor, class Element, int Dims>
struct Runner<Functor, Element, sycl::nd_range<Dims>> {
  void operator()() const {
    Worker& w = worker();
    const Captures<Functor> captures(w);
    for (;;) {
      while (w.next_item < w.grid.group_size) {
        begin_item<Dims>(w);
        call(*captures, sycl::detail::Builder::getElement(sycl::detail::declptr<Element>()));
      }
      if (w.scheduled || ++w.group_linear == w.group_end)
        return;
      locate_group<Dims>(w);
      w.next_item = 0;
    }
  }
};

/// `parallel_for` over a range: a plain loop along each row, which the compiler may vectorize.
template <class Functor, class Element, int Dims, class... Offset>
struct Runner<Functor, Element, sycl::range<Dims>, Offset...> {
  void operator()() const {
    using sycl::detail::Builder;
    Worker& w = worker();
    const Captures<Functor> captures(w);
    auto range = sycl::detail::InitializedVal<Dims, sycl::range>::template get<0>();
    sycl::id<Dims> offset, id;
    for (int d = 0; d < Dims; d++) {
      range[Dims - 1 - d] = w.grid.global[d];
      offset[Dims - 1 - d] = sizeof...(Offset) ? w.grid.offset[d] : 0;
    }
    begin_item<1>(w);
    [[maybe_unused]] const bool is_followed = checked && follows_items();
    while (w.group_linear < w.group_end) {
      locate_group<Dims>(w);
      for (int d = 0; d < Dims; d++)
        id[Dims - 1 - d] = w.group[d] + offset[Dims - 1 - d];
      const size_t first = w.group_linear;
      size_t count = std::min(w.group_end - first, range[Dims - 1] - w.group[0]);
      if (w.has_item_variables)
        reset_item_variables(), count = 1;
      for (size_t i = 0; i < count; i++, id[Dims - 1]++) {
        if constexpr (checked)
          if (is_followed)
            checked_item(first + i);
        if constexpr (std::is_same_v<Element, sycl::item<Dims, false>>)
          call(*captures, Builder::createItem<Dims, false>(range, id));
        else
          call(*captures, Builder::createItem<Dims, true>(range, id, offset));
      }
      w.group_linear = first + count;
    }
  }
};

} // namespace tch_xpu::executor
