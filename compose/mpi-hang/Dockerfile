FROM debian:12-slim
RUN apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev libopenmpi-dev openmpi-bin
COPY converge.c /src/
RUN mkdir /app && mpicc.openmpi -O0 -g /src/converge.c -o /app/converge
