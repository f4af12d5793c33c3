// Selects the cases, and runs each on the reference, then as the runtime chooses, then with each algorithm forced.
#include "check.hpp"

#include <volute/ops/creation.hpp>
#include <volute/runtime.hpp>

#include <algorithm>
#include <atomic>
#include <exception>
#include <iterator>
#include <sstream>
#include <thread>

#include "trial.hpp"

namespace volute::check {
namespace {

bool has_words(const std::string& name, const std::string& filter) {
  std::istringstream words(filter);
  return std::all_of(std::istream_iterator<std::string>(words), {},
                     [&](const std::string& wanted) { return (" " + name + " ").contains(" " + wanted + " "); });
}

std::vector<Case> select(const Options& options) {
  Table table;
  Random random(options.seed);
  // The slowest come first, so that the threads end together.
  add_model_cases(table);
  add_conv_cases(table, random, options.random_shapes);
  add_matmul_cases(table, random, options.random_shapes / 3);
  add_pool_cases(table, random, options.random_shapes / 3);
  add_loop_cases(table, random, options.random_shapes / 3);
  std::erase_if(table.cases, [&](const Case& test) { return !has_words(test.name, options.filter); });
  return std::move(table.cases);
}

// Only f32 is required. An upload runs no kernel, so a broken one is not taken for a missing dtype.
bool has_dtype(const Device& device, DType dtype) {
  try {
    const std::int64_t zero = 0;
    static_cast<void>(tensor(&zero, 1, dtype, {1}, {.device = device}));
    return true;
  } catch (const Error&) {
    return dtype == DType::f32;
  }
}

// A case, and how it has gone so far.
class Job {
 public:
  explicit Job(Case test) : case_(std::move(test)) {}

  [[nodiscard]] const std::string& name() const { return case_.name; }

  // The values depend on the seed and the name alone, so that a filter reproduces them.
  void record(std::uint64_t seed) {
    for (const char letter : name()) seed = seed * 1099511628211 + static_cast<unsigned char>(letter);
    attempt({}, [&] {
      for (;; ++seed) {
        try {
          expected_ = perform(Trial(case_.dtype, seed));
          return;
        } catch (const Trial::Redraw&) {
          continue;
        }
      }
    });
    if (!failures.empty()) failures.back().reason.insert(0, "on the reference: ");
  }

  void compare(const Device& device, std::optional<int> algorithm) {
    if (expected_.results.empty()) return;
    ++runs;
    attempt(algorithm, [&] {
      const Recording actual = perform(Trial(case_.dtype, device, expected_));
      for (std::size_t i = 0; i < actual.results.size(); ++i) {
        const std::string reason = mismatch(case_, expected_.results[i], actual.results[i]);
        if (!reason.empty()) throw Error(reason);
      }
    });
  }

  int algorithms = 0;
  int runs = 0;
  std::vector<Failure> failures;

 private:
  [[nodiscard]] Recording perform(Trial trial) const {
    case_.body(trial);
    return std::move(trial).finish();
  }

  void attempt(std::optional<int> algorithm, const std::function<void()>& work) {
    try {
      work();
    } catch (const std::exception& error) {
      failures.push_back({name(), algorithm, error.what()});
    }
  }

  Case case_;
  Recording expected_;
};

void in_parallel(std::vector<Job>& jobs, int threads, const std::function<void(Job&)>& work) {
  std::atomic<std::size_t> next = 0;
  std::vector<std::thread> workers(threads > 0 ? threads : std::max(1U, std::thread::hardware_concurrency()));
  for (std::thread& worker : workers) {
    worker = std::thread([&] {
      for (std::size_t i = next++; i < jobs.size(); i = next++) work(jobs[i]);
    });
  }
  for (std::thread& worker : workers) worker.join();
}

// The counters and the length of the algorithm lists belong to the whole process, so this takes one case at a time.
void classify(Job& job, const Device& device, int algorithm, Report& report) {
  const WorkStats before = work_stats(device);
  force_algorithm(algorithm);
  job.compare(device, algorithm);
  job.algorithms = force_algorithm(algorithm);
  const WorkStats after = work_stats(device);
  if (after.fallback_ops > before.fallback_ops) {
    report.fallback.push_back(job.name());
  } else {
    (after.lowered_ops > before.lowered_ops ? report.lowered : report.native).push_back(job.name());
  }
}

}  // namespace

std::vector<std::string> case_names(const Options& options) {
  std::vector<std::string> names;
  std::ranges::transform(select(options), std::back_inserter(names), &Case::name);
  return names;
}

Report run(const Device& device, const Options& options) {
  Report report;
  std::vector<Job> jobs;
  for (Case& test : select(options)) {
    if (has_dtype(device, test.dtype)) {
      jobs.emplace_back(std::move(test));
    } else {
      report.skipped.push_back(test.name);
    }
  }

  eager(true);
  in_parallel(jobs, options.threads, [&](Job& job) { job.record(options.seed); });
  eager(options.eager);
  if (!options.algorithm) in_parallel(jobs, options.threads, [&](Job& job) { job.compare(device, {}); });
  int longest_list = 0;
  for (Job& job : jobs) {
    classify(job, device, options.algorithm.value_or(0), report);
    longest_list = std::max(longest_list, job.algorithms);
  }
  for (int algorithm = 1; algorithm < longest_list && !options.algorithm; ++algorithm) {
    force_algorithm(algorithm);
    in_parallel(jobs, options.threads, [&](Job& job) {
      if (algorithm < job.algorithms) job.compare(device, algorithm);
    });
  }
  force_algorithm(-1);

  for (const Job& job : jobs) {
    report.runs += job.runs;
    report.failures.insert(report.failures.end(), job.failures.begin(), job.failures.end());
  }
  return report;
}

}  // namespace volute::check
