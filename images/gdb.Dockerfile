# Plain gdb, for CPU code. gdbside builds this by itself on a machine that has no gdb.
ARG BASE=debian:12-slim
FROM ${BASE}

RUN apt-get update \
 && apt-get install --yes --no-install-recommends gdb gdbserver \
 && rm -rf /var/lib/apt/lists/*
