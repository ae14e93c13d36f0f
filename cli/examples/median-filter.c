// Runs an OpenCL median filter over a grey picture with white specks, on a CPU device.
//
// Build: cc -O0 -g -o median-filter median-filter.c -lOpenCL
// Usage: median-filter PATH/median-filter.cl
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 16, PIXELS = SIDE * SIDE, GREY = 40, WHITE = 255, MAX_PLATFORMS = 8 };

static void check(cl_int status, const char *step) {
  if (status != CL_SUCCESS) errx(1, "cannot %s: OpenCL error %d", step, status);
}

// Intel's debugger cannot stop an OpenCL kernel on a GPU, so this asks for a CPU.
static cl_device_id cpu_device(void) {
  cl_platform_id platforms[MAX_PLATFORMS];
  cl_uint count;
  check(clGetPlatformIDs(MAX_PLATFORMS, platforms, &count), "list the platforms");
  for (cl_uint i = 0; i < count && i < MAX_PLATFORMS; i++) {
    cl_device_id device;
    if (clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_CPU, 1, &device, NULL) == CL_SUCCESS) return device;
  }
  errx(1, "no OpenCL platform has a CPU device");
}

// The kernel is included, not passed as text, so that its debug information names the file.
static cl_kernel build_kernel(cl_context context, const char *path) {
  char line[4200];
  const char *source = line;
  snprintf(line, sizeof line, "#include \"%s\"\n", path);
  cl_int status;
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
  check(status, "create the program");
  check(clBuildProgram(program, 0, NULL, "-g -cl-opt-disable", NULL, NULL), "build the kernel");
  cl_kernel kernel = clCreateKernel(program, "median_filter", &status);
  check(status, "find the kernel");
  return kernel;
}

static int specks(const cl_uchar *picture) {
  int count = 0;
  for (int i = 0; i < PIXELS; i++) count += picture[i] == WHITE;
  return count;
}

int main(int argc, char **argv) {
  char *path = argc == 2 ? realpath(argv[1], NULL) : NULL;
  if (!path) errx(2, "usage: median-filter PATH/median-filter.cl");
  cl_uchar noisy[PIXELS], clean[PIXELS];
  for (int i = 0; i < PIXELS; i++) noisy[i] = i % 23 == 5 ? WHITE : GREY;

  cl_int status, side = SIDE;
  cl_device_id device = cpu_device();
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
  check(status, "create a context");
  cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, NULL, &status);
  check(status, "create a queue");
  cl_mem in = clCreateBuffer(context, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, PIXELS, noisy, &status);
  check(status, "create the input");
  cl_mem out = clCreateBuffer(context, CL_MEM_WRITE_ONLY, PIXELS, NULL, &status);
  check(status, "create the output");

  cl_kernel kernel = build_kernel(context, path);
  check(clSetKernelArg(kernel, 0, sizeof in, &in), "pass the input");
  check(clSetKernelArg(kernel, 1, sizeof out, &out), "pass the output");
  check(clSetKernelArg(kernel, 2, sizeof side, &side), "pass the size");
  check(clEnqueueNDRangeKernel(queue, kernel, 2, NULL, (size_t[]){SIDE, SIDE}, NULL, 0, NULL, NULL), "run the kernel");
  check(clEnqueueReadBuffer(queue, out, CL_TRUE, 0, PIXELS, clean, 0, NULL, NULL), "read the result");
  printf("%d specks before, %d after\n", specks(noisy), specks(clean));
}
