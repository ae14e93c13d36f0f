# A SYCL service.
#   gdbside run compose/scale                               starts it held, and stops in its kernel
#   docker compose up -d && gdbside attach compose/scale    stops in the kernel of the running service
# It uses the CPU device. On a machine with an Intel GPU, add `-f compose.yaml -f gpu.yaml` to either.
services:
  scale:
    build: .
    image: gdbside-example-oneapi
    command: [/app/scale]
    init: true
    x-gdbside:
      sources: .
      breakpoints: [scaled]
