// Scales a vector on a SYCL device, again and again.
#include <sycl/sycl.hpp>

#include <cstdio>
#include <unistd.h>

static float scaled(sycl::id<1> index, float factor) {
  return factor * index[0];
}

int main() {
  constexpr size_t length = 16;
  sycl::queue queue;
  float *values = sycl::malloc_shared<float>(length, queue);
  for (int round = 1;; round++) {
    queue.parallel_for(length, [=](sycl::id<1> index) { values[index] = scaled(index, 0.5f * round); }).wait();
    std::printf("round %d: the last value is %g\n", round, values[length - 1]);
    std::fflush(stdout);
    usleep(200000);
  }
}
