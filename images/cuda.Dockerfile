# NVIDIA's cuda-gdb with its disassembler, and no more of CUDA: it works through the target's own driver.
ARG BASE=ubuntu:24.04
FROM ${BASE}

ARG REPOSITORY=https://developer.download.nvidia.com/compute/cuda/repos/ubuntu2404/x86_64
ARG KEY=${REPOSITORY}/3bf863cc.pub
# Take the newest that `nvidia-smi` reports for the driver.
ARG CUDA=13-0

ADD ${KEY} /etc/apt/keyrings/cuda.asc
# Plain gdb brings the Python and ncurses libraries, without which only cuda-gdb's minimal build starts.
RUN chmod 644 /etc/apt/keyrings/cuda.asc \
 && apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates gdb \
 && echo "deb [signed-by=/etc/apt/keyrings/cuda.asc] ${REPOSITORY} /" >/etc/apt/sources.list.d/cuda.list \
 && apt-get update \
 && apt-get install --yes --no-install-recommends "cuda-gdb-${CUDA}" "cuda-cuobjdump-${CUDA}" "cuda-nvdisasm-${CUDA}" \
 && rm -rf /var/lib/apt/lists/*
