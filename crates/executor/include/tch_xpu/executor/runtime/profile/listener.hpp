// The connection to `tch-xpu profile`, which answers each line of JSON with a number. Its
// `listener.rs` has the other end.
#pragma once

#include <tch_xpu/executor/runtime/check/sites.hpp>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <string>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

namespace tch_xpu::executor {

template <class Numbers> std::string json_list(const Numbers& numbers) {
  std::string text;
  for (const auto number : numbers)
    text += (text.empty() ? "" : ",") + std::to_string(number);
  return "[" + text + "]";
}

class Listener {
public:
  /// Null outside `profile`, and in a process that has outlived it.
  static Listener* get() {
    static const char* const folder = std::getenv("TCH_XPU_PROFILE");
    static Listener* own = nullptr;
    if (!folder || !*folder)
      return nullptr;
    // The answers to a forked child must not reach its parent.
    if (!own || own->process != getpid())
      own = new Listener(folder);
    return own->is_connected ? own : nullptr;
  }

  /// A number that the sites of one source line share. Only the command can read line tables.
  uint32_t line_of(Site site) {
    for (size_t next = lines.size(); next <= site; next++)
      lines.push_back(ask("{\"site\":" + json_list(sites[next]) + "}"));
    return lines[site];
  }

  uint32_t ask(std::string line) {
    line += '\n';
    for (size_t done = 0; is_connected && done < line.size();) {
      const ssize_t count =
          TEMP_FAILURE_RETRY(send(socket, line.data() + done, line.size() - done, MSG_NOSIGNAL));
      is_connected = count > 0;
      done += count;
    }
    uint32_t answer = 0;
    is_connected = is_connected && TEMP_FAILURE_RETRY(recv(socket, &answer, sizeof answer,
                                                           MSG_WAITALL)) == sizeof answer;
    return is_connected ? answer : 0;
  }

  Sites sites;

private:
  explicit Listener(const std::string& folder) {
    sockaddr_un address{AF_UNIX};
    (folder + "/socket").copy(address.sun_path, sizeof address.sun_path - 1);
    is_connected = connect(socket, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0;
    Dl_info found;
    link_map* object = nullptr;
    dladdr1(__ehdr_start, &found, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP);
    const int file =
        open(object && *object->l_name ? object->l_name : "/proc/self/exe", O_RDONLY | O_CLOEXEC);
    // Another file may have taken its name.
    char head[512];
    const bool is_it = pread(file, head, sizeof head, 0) == sizeof head &&
                       std::equal(head, std::end(head), __ehdr_start);
    ask("{\"image\":" + json_list(std::array{process, is_it ? file : -1}) + "}");
    close(file);
  }

  const int process = getpid(), socket = ::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  bool is_connected = false;
  std::vector<uint32_t> lines;
};

} // namespace tch_xpu::executor
