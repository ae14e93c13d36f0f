# A debugger beside a service, in your own file and with no gdbside.
#   docker compose up -d
#   docker compose run --rm debugger
# Leave gdb with `quit`. If it is killed instead, the program stays stopped or dies at its next breakpoint. gdb also
# follows absolute symlinks into its own image, so thread-local variables need both images to have the same glibc.
services:
  app:
    image: debian:12-slim
    command: [sleep, infinity]
    stop_signal: SIGKILL
  debugger:
    build:
      context: ../../images
      dockerfile: gdb.Dockerfile
    image: gdbside-example-gdb
    profiles: [debug]
    pid: service:app
    network_mode: service:app
    cap_add: [SYS_PTRACE]
    volumes: [.:/sources:ro]
    entrypoint: [gdb, -quiet, -iex, set sysroot /proc/1/root, -directory, /sources, -pid, "1"]
