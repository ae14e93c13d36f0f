// Offloads y = a * x + y with OpenMP.
//
// Build: icx -fiopenmp -fopenmp-targets=spir64 -O0 -g -o openmp-offload openmp-offload.c
#include <omp.h>
#include <stdio.h>

enum { LENGTH = 64 };

#pragma omp declare target
static int scale_and_add(int factor, int x, int y) {
  return factor * x + y;
}
#pragma omp end declare target

int main(void) {
  int x[LENGTH], y[LENGTH], offloaded = 0;
  for (int i = 0; i < LENGTH; i++) x[i] = i, y[i] = 100;

#pragma omp target teams distribute parallel for map(to : x) map(tofrom : y, offloaded)
  for (int i = 0; i < LENGTH; i++) {
    y[i] = scale_and_add(3, x[i], y[i]);
    if (i == 0) offloaded = !omp_is_initial_device();
  }

  int sum = 0;
  for (int i = 0; i < LENGTH; i++) sum += y[i];
  printf("%s: sum %d\n", offloaded ? "on a device" : "on the host", sum);
}
