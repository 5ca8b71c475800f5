// Runs the ocloc on PATH, with the options of the register mode that its module asks for. The build
// defines those as SMALL, LARGE and AUTO.
#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#ifdef _WIN32
#include <process.h>
#else
#include <unistd.h>
#endif

namespace fs = std::filesystem;

static std::string contents(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

// Beside the module lie the properties and the symbols of all modules, under other names.
// Null if it has no mode.
static const char* options_for(const fs::path& module, bool& is_listed) {
  const std::string code = contents(module), key = "sycl-grf-size=1|";
  for (fs::path path : fs::directory_iterator(fs::absolute(module).parent_path())) {
    if (path.extension() != ".prop")
      continue;
    is_listed = true;
    const std::string properties = contents(path);
    const std::size_t at = properties.find(key);
    std::ifstream symbols(path.replace_extension(".sym"));
    std::string kernel;
    // A SPIR-V string ends with a zero.
    if (at != properties.npos && symbols >> kernel && code.find(kernel + '\0') != code.npos) {
      const int registers = std::stoi(properties.substr(at + key.size()));
      return registers == 128 ? SMALL : registers == 256 ? LARGE : AUTO;
    }
  }
  return nullptr;
}

int main(int count, char** given) {
  std::vector<std::string> words(given + 1, given + count);
  const auto file = std::ranges::find(words, "-file");
  bool is_listed = false;
  const char* const options = words.end() - file > 1 ? options_for(file[1], is_listed) : nullptr;
  if (!is_listed) {
    std::fputs("error: this compiler does not tell the register mode of each kernel; set one for "
               "the whole library\n",
               stderr);
    return 1;
  }
  if (options) {
    for (std::string& word : words)
      for (const std::string mode : {SMALL, LARGE, AUTO})
        if (const std::size_t at = word.find(mode); at != word.npos)
          word.replace(at, mode.size(), " ");
    words.insert(words.end(), {"-options", options});
  }
  std::vector<const char*> arguments{"ocloc"};
  for (std::string& word : words) {
#ifdef _WIN32
    word = '"' + word + '"';
#endif
    arguments.push_back(word.c_str());
  }
  arguments.push_back(nullptr);
#ifdef _WIN32
  return static_cast<int>(_spawnvp(_P_WAIT, "ocloc", arguments.data()));
#else
  execvp("ocloc", const_cast<char**>(arguments.data()));
  std::perror("ocloc");
  return 1;
#endif
}
