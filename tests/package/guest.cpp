// A program that uses the system's OpenCV and OpenMP first, and whose settings Volute must leave alone.
#include <omp.h>
#include <volute/io/exchange.hpp>
#include <volute/ops/conv.hpp>
#include <volute/ops/creation.hpp>
#include <volute/runtime.hpp>

#include <cfenv>
#include <clocale>
#include <csignal>
#include <cstdio>
#include <limits>
#include <opencv2/core.hpp>

namespace vl = volute;

namespace {

std::string settings() {
  int threads = 0;
  int keeping_subnormals = 0;
#pragma omp parallel reduction(+ : threads, keeping_subnormals)
  {
    const volatile float least = std::numeric_limits<float>::min();
    threads += 1;
    keeping_subnormals += static_cast<int>(least / 4 != 0);
  }
  std::string text = std::setlocale(LC_ALL, nullptr);
  for (const int value : {threads, keeping_subnormals, omp_get_max_threads(), omp_get_dynamic(),
                          omp_get_max_active_levels(), cv::getNumThreads(), std::fegetround()}) {
    text += " " + std::to_string(value);
  }
  for (const int number : {SIGINT, SIGTERM, SIGSEGV, SIGPIPE}) {
    struct sigaction action{};
    sigaction(number, nullptr, &action);
    text += action.sa_handler == SIG_DFL ? " default" : " handled";
  }
  return text;
}

// Each pixel of a 3x3 box filter, padded by 2 in all, counts nine times in each of 16 filters.
bool filters_rightly(const cv::Mat& image) {
  const vl::Device cpu("cpu");
  const vl::Tensor x = vl::from_buffer(image.data, {1, image.rows, image.cols, 4}, {.device = cpu});
  const vl::Tensor y = vl::conv(x.permute({0, 3, 1, 2}), vl::ones({16, 4, 3, 3}), {.padding = 2});
  const double expected = 9 * 16 * cv::sum(image.reshape(1))[0];
  return std::abs(y.sum().item<double>() / expected - 1) < 1e-4;
}

}  // namespace

int main() {
  omp_set_num_threads(3);
  cv::setNumThreads(3);
  cv::Mat image(200, 300, CV_32FC4);
  cv::randu(image, cv::Scalar::all(0), cv::Scalar::all(1));
  const std::string before = settings();

  vl::set_threads(2);
  int right = static_cast<int>(filters_rightly(image));
#pragma omp parallel reduction(+ : right)
  right += static_cast<int>(filters_rightly(image));

  std::printf("before: %s\nafter:  %s\n%d of 4 results are right\n", before.c_str(), settings().c_str(), right);
  return settings() == before && right == 4 ? 0 : 1;
}
