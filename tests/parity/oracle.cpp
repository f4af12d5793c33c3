#include "oracle.hpp"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cmath>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <sstream>

#include <catch2/catch_test_macros.hpp>
#include <volute/io/files.hpp>

extern "C" char** environ;

namespace parity {
namespace {

std::string setting(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

// One process serves all tests, as importing PyTorch takes seconds.
class Oracle {
 public:
  Oracle() {
    std::signal(SIGPIPE, SIG_IGN);
    std::string python = setting("VOLUTE_PEER_PYTHON", "python3");
    std::string script = setting("VOLUTE_TEST_ORACLE", VOLUTE_ORACLE);
    std::array<int, 2> down{};
    std::array<int, 2> up{};
    if (mkdtemp(folder_.data()) == nullptr || pipe(down.data()) != 0 || pipe(up.data()) != 0)
      throw Error("cannot make the oracle's folder and pipes");
    archive_ = folder_ + "/answer.npz";

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, down[0], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, up[1], STDOUT_FILENO);
    posix_spawn_file_actions_addclose(&actions, down[1]);
    const std::array<char*, 4> arguments{python.data(), script.data(), archive_.data(), nullptr};
    const int failure = posix_spawnp(&process_, python.c_str(), &actions, nullptr, arguments.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    close(down[0]);
    close(up[1]);
    requests_ = fdopen(down[1], "w");
    replies_ = fdopen(up[0], "r");
    started_ = failure == 0;
    ready_ = reply() == "ready";
  }
  Oracle(const Oracle&) = delete;
  Oracle& operator=(const Oracle&) = delete;
  ~Oracle() {
    std::fclose(requests_);
    std::fclose(replies_);
    if (started_) waitpid(process_, nullptr, 0);
    std::filesystem::remove_all(folder_);
  }

  TensorMap ask(const std::string& line) {
    if (!ready_) throw Error("oracle.py did not start; VOLUTE_PEER_PYTHON must name a Python that has PyTorch");
    std::fputs(line.c_str(), requests_);
    std::fflush(requests_);
    if (const std::string answer = reply(); answer != "ok") throw Error("PyTorch failed: " + answer);
    return load(archive_);
  }

 private:
  std::string reply() {
    std::string line;
    for (int c = std::fgetc(replies_); c != EOF && c != '\n'; c = std::fgetc(replies_)) line += static_cast<char>(c);
    return line;
  }

  std::string folder_ = std::filesystem::temp_directory_path() / "volute-parity-XXXXXX";
  std::string archive_;
  pid_t process_ = 0;
  std::FILE* requests_;
  std::FILE* replies_;
  bool started_;
  bool ready_;
};

}  // namespace

Device device() { return Device(setting("VOLUTE_TEST_DEVICE", "cpu")); }

std::vector<DType> dtypes() {
  std::vector<DType> result;
  std::istringstream names(setting("VOLUTE_TEST_DTYPES", "f64 f32 bf16 f16"));
  for (std::string name; names >> name;) result.push_back(parse_dtype(name));
  return result;
}

TensorMap ask(const std::vector<std::string>& call) {
  static Oracle oracle;
  std::string line;
  for (const std::string& field : call) line += field + '\t';
  line.back() = '\n';
  return oracle.ask(line);
}

TensorMap under(const TensorMap& answer, const std::string& prefix) {
  TensorMap part;
  for (const auto& [key, value] : answer) {
    if (key.starts_with(prefix + '.')) part[key.substr(prefix.size() + 1)] = value;
  }
  return part;
}

Tensors numbered(const TensorMap& answer, const std::string& prefix, DType dtype) {
  const TensorMap part = under(answer, prefix);
  Tensors result;
  while (result.size() < part.size()) {
    const Tensor& x = part.at(std::to_string(result.size()));
    result.push_back(x.to(x.dtype() == DType::f64 ? dtype : x.dtype()).to(device()));
  }
  return result;
}

// The sums are plain loops, so that a fault in Volute's own reductions cannot hide another.
double error_of(const Tensor& got, const Tensor& want) {
  if (got.shape() != want.shape()) return INFINITY;
  if (!is_floating(want.dtype())) return got.to_vector<std::int64_t>() == want.to_vector<std::int64_t>() ? 0 : INFINITY;
  const std::vector<double> ours = got.to_vector<double>();
  const std::vector<double> theirs = want.to_vector<double>();
  double gap = 0;
  double size = 0;
  for (const double *a = ours.data(), *b = theirs.data(), *end = a + ours.size(); a != end; ++a, ++b) {
    if (std::isfinite(*a) && std::isfinite(*b)) {
      gap += (*a - *b) * (*a - *b);
      size += *b * *b;
    } else if (*a != *b && !(std::isnan(*a) && std::isnan(*b))) {
      return INFINITY;
    }
  }
  // Where the right result is zero, or PyTorch's rounding error round it, the error is absolute.
  return std::sqrt(size > 1e-24 ? gap / size : gap);
}

double tolerance(DType dtype) {
  if (dtype == DType::bf16) return 1e-2;
  if (dtype == DType::f16) return 2e-3;
  return dtype == DType::f32 ? 2e-5 : 1e-10;
}

void compare(const std::string& what, const Tensor& got, const Tensor& want, double limit) {
  const double error = error_of(got, want);
  std::ostringstream report;
  report << what;
  if (error > limit && want.numel() < 50) report << "\nVolute: " << got << "\nPyTorch: " << want;
  if (got.shape() != want.shape()) report << "\nthe shape is " << got.shape() << ", not " << want.shape();
  INFO(report.str());
  CHECK(error <= limit);
}

}  // namespace parity
