// What the bridge asks of PyTorch. Nothing here names a symbol of libtorch_xpu or libc10_xpu, so
// one binary runs with and without them. A device is an XPU index, or -1 for the CPU.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tch-xpu/cpp/errors.h"

namespace at {
class Tensor;
}

namespace tch_xpu {

class Graph;
struct Call;
struct Kept;
struct MemoryFacts;
struct TensorFacts;

// torch_backend.cpp
rust::String xpu_load_error();
bool has_xpu();
std::int32_t xpu_count();
void init_xpu();
std::size_t current_queue(std::int32_t device);

// torch_tensor.cpp
TensorFacts describe(const at::Tensor& tensor, bool writes) noexcept;
at::Tensor* to_device(const at::Tensor& tensor, std::int32_t device);
at::Tensor* empty_like_on(const at::Tensor& prototype, std::int32_t device);
at::Tensor* empty_on(rust::Slice<const std::int64_t> sizes, std::int8_t scalar_type,
                     std::int32_t device);
void bump_version(const at::Tensor& tensor);

// torch_memory.cpp
MemoryFacts memory(std::int32_t device);
void reset_peaks(std::int32_t device);
void empty_cache();
at::Tensor* pinned_like(const at::Tensor& prototype);
at::Tensor* upload(const at::Tensor& tensor, std::int32_t device);

// torch_graph.cpp
Graph* begin_capture(std::int32_t device, std::size_t queue);
Graph* capturing() noexcept;
std::size_t add_launch(Graph* graph, std::int32_t device, rust::Slice<const Kept> tensors);
void spoil(Graph* graph, rust::Str reason);
rust::Vec<Kept> end_capture(Graph* graph);
Call replay(Graph* graph);
void destroy_graph(Graph* graph) noexcept;
bool is_capturing(std::int32_t device);

// torch_stream.cpp
std::int32_t exchange_device(std::int32_t device);
void synchronize_device(std::int32_t device);
std::int64_t current_stream(std::int32_t device);
std::int64_t new_stream(std::int32_t device);
std::int64_t exchange_stream(std::int32_t device, std::int64_t stream);
bool query_stream(std::int32_t device, std::int64_t stream);
void synchronize_stream(std::int32_t device, std::int64_t stream);
void record_stream(const at::Tensor& tensor, std::int32_t device);
std::size_t record_event(std::int32_t device, std::int64_t stream, bool timed);
void wait_event(std::int32_t device, std::int64_t stream, std::size_t event);
bool query_event(std::size_t event);
void synchronize_event(std::size_t event);
double elapsed_ms(std::int32_t device, std::size_t start, std::size_t end);
void destroy_event(std::int32_t device, std::size_t event);

} // namespace tch_xpu
