define gdbside
help gdbside
end
document gdbside
List the GPU commands that plain gdb lacks.
Breakpoints, stepping, `print` and `backtrace` work in a kernel as on the CPU.
The session's first line says whether the GPU is being debugged, and with what.

Intel, with gdb-oneapi. A GPU is an inferior, whose threads have SIMD lanes.
  info devices                  the GPUs, and the inferior of each
  info threads -stopped         the stopped threads, with their active lanes
  thread 2.1:3                  select inferior 2, thread 1, lane 3
  thread apply 2.1:0-7 COMMAND  run a command on several lanes
  break LOCATION thread 2.1:3   stop for one lane only
  print $_workitem_global_id    also $_workitem_local_id, $_workitem_global_size,
                                $_thread_workgroup, $_simd_lane and $_simd_width
  set scheduler-locking step    hold the other threads while stepping

NVIDIA, with cuda-gdb.
  info cuda kernels             also devices, blocks, threads, warps and lanes
  cuda block 1 thread 5         select a GPU thread; `cuda thread` shows which
  print threadIdx               also blockIdx, blockDim and gridDim
  break LOCATION if threadIdx.x == 5
                                stop for some threads only
  set cuda break_on_launch application
                                stop at the start of every kernel
  help cuda                     all of cuda-gdb's commands
end
