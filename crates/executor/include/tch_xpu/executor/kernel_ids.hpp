// Gives the executor's kernels ids, and launches free functions. The bundles that hold them are
// real, and empty.
#pragma once

#include <sycl/handler.hpp>
#include <tch_xpu/executor/kernel_facts.hpp>

#include <algorithm>
#include <cstring>
#include <mutex>
#include <vector>

namespace tch_xpu::executor {

/// `Id` is always `sycl::kernel_id`, which is not complete yet.
struct __attribute__((visibility("hidden"))) KernelIds {
  template <class Id> static Id add(const KernelFacts& facts) {
    const std::lock_guard lock(mutex);
    return all<Id>().emplace_back(Id(facts.name), facts).first;
  }

  /// Null for another's kernel.
  template <class Id> static std::shared_ptr<sycl::detail::kernel_impl> find(const Id& id) {
    const std::lock_guard lock(mutex);
    for (const auto& [known, facts] : all<Id>())
      if (known == id)
        return {reinterpret_cast<sycl::detail::kernel_impl*>(const_cast<char*>(facts.name)), facts};
    return nullptr;
  }

  template <class Id> static std::vector<Id> others(std::vector<Id> ids) {
    ids.erase(std::remove_if(ids.begin(), ids.end(), find<Id>), ids.end());
    return ids;
  }

private:
  /// Never destroyed: the SYCL runtime may be gone by then.
  template <class Id> static auto& all() {
    static auto& list = *new std::vector<std::pair<Id, KernelFacts>>;
    return list;
  }

  static inline std::mutex mutex;
};

/// A free function with its arguments. Its work-items may take fewer dimensions than three.
template <auto* Function, class... Parameters> struct FreeCall {
  template <class... Values> void call(const Values&... values) const { Function(values...); }
  void take_arguments(uint64_t) {}
};
template <auto* Function, class First, class... Rest> struct FreeCall<Function, First, Rest...> {
  static_assert(std::is_trivially_copyable_v<First>,
                "the CPU executor cannot model this parameter of a free-function kernel");
  First first;
  FreeCall<Function, Rest...> rest;

  template <class... Values> void call(const Values&... values) const {
    rest.call(values..., first);
  }
  void take_arguments([[maybe_unused]] uint64_t index) {
#ifndef __SYCL_DEVICE_ONLY__
    const auto& all = command_group().arguments;
    const auto given =
        std::find_if(all.begin(), all.end(), [&](auto& it) { return it.key == index; });
    if (given == all.end() || given->bytes.size() != sizeof(First))
      throw sycl::exception(sycl::make_error_code(sycl::errc::kernel_argument),
                            "the kernel's argument " + std::to_string(index) + " must be set, to " +
                                std::to_string(sizeof(First)) + " bytes");
    std::memcpy(static_cast<void*>(&first), given->bytes.data(), sizeof(First));
    rest.take_arguments(index + 1);
#endif
  }
};

template <auto* Function, class = decltype(Function)> struct FreeKernel;
template <auto* Function, class... Parameters>
struct FreeKernel<Function, void (*)(Parameters...)> {
  FreeCall<Function, Parameters...> bound;
  void operator()(sycl::nd_item<3>) const { bound.call(); }

  static KernelFacts facts() {
#ifdef __SYCL_DEVICE_ONLY__
    return {"", false, 0, launch};
#else
    const char* name = sycl::detail::FreeFunctionInfoData<Function>::getFunctionName();
    return {name, false, required_sub_group_size(hash(0, name)), launch};
#endif
  }

  static void launch(void* handler, const sycl::nd_range<3>& range) {
    alignas(FreeKernel) char bytes[sizeof(FreeKernel)] = {};
    auto& kernel = *reinterpret_cast<FreeKernel*>(bytes);
    kernel.bound.take_arguments(0);
#ifndef __SYCL_DEVICE_ONLY__
    command_group().sub_group_size = facts().sub_group_size;
#endif
    submit<sycl::detail::WrapAs::parallel_for, FreeKernel, sycl::nd_item<3>,
           sycl::ext::oneapi::experimental::empty_properties_t>(
        *static_cast<sycl::handler*>(handler), kernel, range);
  }
};

template <class Id, auto* Function> __attribute__((visibility("hidden"))) Id id_of_function() {
  static const Id& id = *new Id(KernelIds::add<Id>(FreeKernel<Function>::facts()));
  return id;
}

template <class Id, class Name> __attribute__((visibility("hidden"))) Id id_of_kernel() {
  using Info = sycl::detail::KernelInfo<Name>;
  KernelFacts facts{Info::getName(), Info::isESIMD(), 0, nullptr};
#ifndef __SYCL_DEVICE_ONLY__
  if (!*facts.name)
    throw sycl::exception(sycl::make_error_code(sycl::errc::runtime),
                          "no kernel of this source has the name that get_kernel_id was given");
  facts.sub_group_size =
      std::max(stated_sub_group_size<Name>, required_sub_group_size(kernel_id<Name>()));
#endif
  static const Id& id = *new Id(KernelIds::add<Id>(facts));
  return id;
}

} // namespace tch_xpu::executor
