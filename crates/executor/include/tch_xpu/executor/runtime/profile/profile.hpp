// Counts what one launch of a checked image does on each source line, for `tch-xpu profile`.
#pragma once

#include <tch_xpu/executor/runtime/check/regions.hpp>
#include <tch_xpu/executor/runtime/profile/listener.hpp>
#include <tch_xpu/executor/runtime/profile/traffic.hpp>

#include <bitset>

namespace tch_xpu::executor {

class Profile {
public:
  /// That of the running kernel, if it has one.
  static inline Profile* current = nullptr;

  Profile(Listener& listener, const Scheduler& on, const Regions& regions)
      : listener(listener), on(on), regions(regions),
        lanes(on.grid.is_esimd ? 1 : on.grid.sub_group_size) {
    current = this;
  }
  Profile(const Profile&) = delete;
  ~Profile() { current = nullptr; }

  /// From a call with true to one with false, the accesses are one of the whole thread.
  void set_joining(bool joins) {
    is_joining = joins;
    if (!joined.empty())
      count(joined_line, joined_kind, joined);
  }

  __attribute__((noinline)) void note_access(const void* place, size_t bytes, Access access) {
    const char* const address = static_cast<const char*>(place);
    if (bytes == 0 || on.is_private(address) || regions.is_constant(address, bytes))
      return;
    const Piece piece{uint64_t(address), uint64_t(address) + bytes};
    if (!joined.empty())
      return joined.push_back(piece);
    const Kind kind =
        Kind((on.is_slm(address) ? slm_read : read) + (is_atomic(access) ? 2 : is_write(access)));
    const Site site = listener.sites.here();
    note_work();
    if (!is_joining && lanes > 1)
      return add_lane(site, kind, piece);
    joined_line = listener.line_of(site), joined_kind = kind;
    joined.push_back(piece);
    if (!is_joining)
      count(joined_line, kind, joined);
  }

  __attribute__((noinline)) void note_product(uint32_t multiply_adds) {
    note_work();
    Line& line = lines[listener.line_of(listener.sites.here())];
    line.dpas++, line.multiply_adds += multiply_adds;
  }

  __attribute__((noinline)) void note_barrier() {
    if (on.item.linear % lanes == 0)
      lines[listener.line_of(listener.sites.here())].barriers++;
  }

  /// Sends the counts of the launch, of whose `groups` there ran `groups_run`.
  void finish(const Launch& launch, uint32_t registers, size_t groups, size_t groups_run) {
    end_group();
    ByteSet distinct[slm_read];
    std::string all;
    for (const auto& [number, line] : lines) {
      std::string traffic;
      for (int kind = 0; kind < kinds; kind++) {
        const Traffic& it = line.traffic[kind];
        traffic +=
            (kind ? "," : "") + json_list(std::array{it.accesses, it.bytes, it.distinct.size(),
                                                     it.lines, it.fewest_lines});
        if (kind < slm_read)
          distinct[kind].add(it.distinct);
      }
      all += (all.empty() ? "[" : ",[") + std::to_string(number) + ",[" + traffic + "]," +
             json_list(std::array{line.dpas, line.multiply_adds, line.barriers}) + "]";
    }
    const Grid& grid = on.grid;
    const auto size = [&](const size_t* of) { return json_list(std::span(of, grid.dimensions)); };
    std::string text = "{\"launch\":{\"symbol\":\"" + std::string(launch.name) + "\"";
    const auto add = [&](const char* name, const std::string& value) {
      text += ",\"" + (name + ("\":" + value));
    };
    add("global", size(grid.global));
    add("local", grid.has_groups ? size(grid.local) : "[]");
    add("lanes", std::to_string(lanes));
    add("registers", std::to_string(registers));
    add("slm_bytes", std::to_string(slm_bytes));
    add("groups", json_list(std::array{groups, groups_run}));
    add("working_threads", std::to_string(working_threads));
    add("distinct_bytes",
        json_list(std::array{distinct[0].size(), distinct[1].size(), distinct[2].size()}));
    add("lines", "[" + all + "]");
    listener.ask(text + "}}");
  }

private:
  enum Kind : uint8_t { read, write, atomic, slm_read, slm_write, slm_atomic, kinds };

  struct Line {
    Traffic traffic[kinds];
    uint64_t dpas = 0, multiply_adds = 0, barriers = 0;
  };

  /// What the lanes of one sub-group have asked for at one site. Here they run one after another.
  /// On a GPU, the first requests of all are one access, as are the second, and so on.
  struct Requests {
    std::vector<Piece> of_lane[32];
    /// The accesses that are counted, and the lanes that have a request for the next.
    size_t done = 0, ready = 0;
    uint32_t line;
    Kind kind;
  };

  void count(uint32_t line, Kind kind, std::vector<Piece>& pieces) {
    lines[line].traffic[kind].add(pieces, kind >= slm_read);
  }

  /// In a plain range, a thread's work-items stand for a group.
  void note_work() {
    const size_t now = on.grid.has_groups ? on.group_linear : on.group_linear / lanes;
    if (std::exchange(group, now) != now)
      end_group();
    working[on.item.linear / lanes] = true;
    slm_bytes = std::max(slm_bytes, on.item.slm_top + on.slm_apart);
  }

  void add_lane(Site site, Kind kind, Piece piece) {
    const uint32_t thread = on.item.linear / lanes;
    const auto [found, is_new] = requests.try_emplace(uint64_t{thread} << 32 | site << 8 | kind);
    Requests& it = found->second;
    if (is_new)
      it.line = listener.line_of(site), it.kind = kind;
    auto& own = it.of_lane[(on.grid.has_groups ? on.item.linear : on.group_linear) % lanes % 32];
    own.push_back(piece);
    it.ready += own.size() == it.done + 1;
    const Grid& grid = on.grid;
    const size_t left = grid.has_groups
                            ? grid.group_size - thread * lanes
                            : grid.global[0] * grid.global[1] * grid.global[2] - group * lanes;
    if (it.ready == std::min<size_t>(lanes, left))
      count_next(it);
  }

  void count_next(Requests& it) {
    it.ready = 0;
    for (const auto& own : it.of_lane) {
      if (own.size() > it.done)
        scratch.push_back(own[it.done]);
      it.ready += own.size() > it.done + 1;
    }
    count(it.line, it.kind, scratch);
    if (it.done = it.ready ? it.done + 1 : 0; it.ready == 0)
      for (auto& own : it.of_lane)
        own.clear();
  }

  void end_group() {
    for (auto& [key, it] : requests)
      while (it.ready)
        count_next(it);
    working_threads += working.count();
    working.reset();
  }

  Listener& listener;
  const Scheduler& on;
  const Regions& regions;
  /// The work-items of a thread.
  const uint32_t lanes;
  std::map<uint32_t, Line> lines;
  std::unordered_map<uint64_t, Requests> requests;
  std::vector<Piece> joined, scratch;
  uint32_t joined_line = 0, slm_bytes = 0;
  Kind joined_kind = read;
  bool is_joining = false;
  size_t group = 0, working_threads = 0;
  std::bitset<max_group_size> working;
};

} // namespace tch_xpu::executor
