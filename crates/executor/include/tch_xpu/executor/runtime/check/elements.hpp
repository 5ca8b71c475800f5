// Checked mode: which of the bytes that a strided tensor spans are its own.
#pragma once

#include <tch_xpu/executor/runtime/fault.hpp>

#include <algorithm>
#include <vector>

namespace tch_xpu::executor {

/// Runs of bytes of one length, which begin at each sum of multiples of the dims' steps.
class Elements {
public:
  Elements(const TensorInfo& tensor, const Strides* strides) : run(tensor.bytes) {
    if (!strides || strides->dims[0][0] == 0)
      return;
    run = tensor.element_bytes;
    for (const auto& [size, stride] : strides->dims)
      if (size > 1 && stride > 0)
        dims.push_back({size_t(size), size_t(stride) * tensor.element_bytes});
    std::ranges::sort(dims, {}, &Dim::step);
    for (; !dims.empty() && dims.front().step <= run; dims.erase(dims.begin()))
      run += (dims.front().size - 1) * dims.front().step;
    size_t span = run;
    for (Dim& dim : dims)
      dim.inner_span = span, span += (dim.size - 1) * dim.step;
  }

  bool has_gaps() const { return !dims.empty(); }

  /// Whether it has each of these bytes.
  __attribute__((noinline)) bool cover(size_t offset, size_t bytes) const {
    for (size_t left = 0, end = offset + bytes; offset < end; offset += left)
      if ((left = left_in_run(offset, dims.size())) == 0)
        return false;
    return true;
  }

  /// Calls `visit(begin, end)` with the offsets of each run.
  template <class Visit> void for_each_run(Visit visit) const { visit_runs(visit, 0, dims.size()); }

private:
  struct Dim {
    size_t size, step, inner_span;
  };

  /// 0 in a gap. Unless elements overlap, each dim has one index to try.
  size_t left_in_run(size_t offset, size_t rank) const {
    if (rank == 0)
      return offset < run ? run - offset : 0;
    const Dim& dim = dims[rank - 1];
    for (size_t i = std::min(offset / dim.step + 1, dim.size);
         i-- && offset - i * dim.step < dim.inner_span;)
      if (const size_t left = left_in_run(offset - i * dim.step, rank - 1))
        return left;
    return 0;
  }

  template <class Visit> void visit_runs(Visit& visit, size_t start, size_t rank) const {
    if (rank == 0)
      return visit(start, start + run);
    for (size_t i = 0; i < dims[rank - 1].size; i++)
      visit_runs(visit, start + i * dims[rank - 1].step, rank - 1);
  }

  size_t run;
  /// The innermost first.
  std::vector<Dim> dims;
};

} // namespace tch_xpu::executor
