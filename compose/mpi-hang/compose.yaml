# An MPI job of two ranks that hangs.
#   docker compose up -d
#   gdbside stacks compose/job                    shows where each rank waits
#   gdbside attach compose/job --process PID      debugs one of them
services:
  job:
    build: .
    image: gdbside-example-mpi
    command: mpirun.openmpi --allow-run-as-root --oversubscribe --mca plm isolated --mca btl self,vader -n 2 /app/converge
    init: true
    x-gdbside:
      sources: .
