// Transforms an array, one work item at a time: even elements are squared, odd ones negated.
#include <stddef.h>
#include <stdio.h>

enum { LENGTH = 64 };

struct work_item {
  size_t id[1];
};

static size_t GetDim(struct work_item wi, int dim) {
  return wi.id[dim];
}

static void Transform(struct work_item index, const int *in, int *out) {
  size_t position = GetDim(index, 0);
  int element = in[position];
  out[position] = position % 2 == 0 ? element * element : -element;
}

int main(void) {
  int input[LENGTH], output[LENGTH], sum = 0;
  for (int i = 0; i < LENGTH; i++) input[i] = i;
  for (size_t i = 0; i < LENGTH; i++) Transform((struct work_item){{i}}, input, output);
  for (int i = 0; i < LENGTH; i++) sum += output[i];
  printf("sum %d\n", sum);
  return 0;
}
