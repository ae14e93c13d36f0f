# Gives the service an Intel GPU. `gdbside doctor compose/scale` says what else its kernels need to be debugged.
services:
  scale:
    devices: [/dev/dri]
    environment:
      ZET_ENABLE_PROGRAM_DEBUGGING: "1"
