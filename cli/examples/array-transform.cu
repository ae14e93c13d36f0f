// The array transform in CUDA: even elements are squared, odd ones negated.
//
// Build: nvcc -g -G -o array-transform array-transform.cu
// Usage: array-transform [ROUNDS]     0 rounds repeats for ever, to give `attach` a target.
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <vector>

constexpr int kBlocks = 2;
constexpr int kThreads = 32;
constexpr int kLength = kBlocks * kThreads;

__global__ void Transform(const int *in, int *out) {
  int position = blockIdx.x * blockDim.x + threadIdx.x;
  int element = in[position];
  out[position] = position % 2 == 0 ? element * element : -element;
}

static void Check(cudaError_t result) {
  if (result == cudaSuccess) return;
  std::fprintf(stderr, "array-transform: %s\n", cudaGetErrorString(result));
  std::exit(1);
}

int main(int argc, char **argv) {
  long rounds = argc > 1 ? std::atol(argv[1]) : 1;
  std::vector<int> values(kLength);
  std::iota(values.begin(), values.end(), 0);

  constexpr size_t bytes = kLength * sizeof(int);
  int *in, *out;
  Check(cudaMalloc(&in, bytes));
  Check(cudaMalloc(&out, bytes));
  Check(cudaMemcpy(in, values.data(), bytes, cudaMemcpyHostToDevice));
  for (long round = 1;; round++) {
    Transform<<<kBlocks, kThreads>>>(in, out);
    Check(cudaMemcpy(values.data(), out, bytes, cudaMemcpyDeviceToHost));
    std::printf("round %ld: sum %d\n", round, std::accumulate(values.begin(), values.end(), 0));
    std::fflush(stdout);
    if (round == rounds) return 0;
    usleep(50 * 1000);
  }
}
