// Transforms an array on a SYCL device: even elements are squared, odd ones negated.
//
// Usage: array-transform [ROUNDS]     0 rounds repeats for ever, to give `attach` a target.
#include <sycl/sycl.hpp>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <thread>
#include <vector>

constexpr size_t kLength = 64;

static size_t GetDim(sycl::id<1> wi, int dim) {
  return wi[dim];
}

static std::vector<int> Transform(sycl::queue &queue, const std::vector<int> &input) {
  std::vector<int> output(input.size());
  {
    sycl::buffer from{input};
    sycl::buffer to{output};
    queue.submit([&](sycl::handler &handler) {
      sycl::accessor in{from, handler, sycl::read_only};
      sycl::accessor out{to, handler, sycl::write_only};
      handler.parallel_for(sycl::range<1>{kLength}, [=](sycl::id<1> index) {
        size_t position = GetDim(index, 0);
        int element = in[index];
        out[index] = position % 2 == 0 ? element * element : -element;
      });
    });
  }
  return output;
}

int main(int argc, char **argv) {
  long rounds = argc > 1 ? std::atol(argv[1]) : 1;
  std::vector<int> input(kLength);
  std::iota(input.begin(), input.end(), 0);

  sycl::queue queue;
  std::printf("device: %s\n", queue.get_device().get_info<sycl::info::device::name>().c_str());
  for (long round = 1;; round++) {
    std::vector<int> output = Transform(queue, input);
    std::printf("round %ld: sum %d\n", round, std::accumulate(output.begin(), output.end(), 0));
    std::fflush(stdout);
    if (round == rounds) return 0;
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
  }
}
