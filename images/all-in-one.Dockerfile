# Intel's compilers, runtimes, GPU driver and debugger: build and debug in one container, with `run --all-in-one`.
ARG BASE=ubuntu:24.04
FROM ${BASE}

ARG REPOSITORY=https://apt.repos.intel.com/oneapi
ARG KEY=https://apt.repos.intel.com/intel-gpg-keys/GPG-PUB-KEY-INTEL-SW-PRODUCTS.PUB
# The suite has to fit BASE.
ARG GPU_REPOSITORY="https://repositories.intel.com/gpu/ubuntu noble unified"
ARG GPU_KEY=https://repositories.intel.com/gpu/intel-graphics.key

ADD ${KEY} /etc/apt/keyrings/oneapi.asc
ADD ${GPU_KEY} /etc/apt/keyrings/intel-gpu.asc
RUN chmod 644 /etc/apt/keyrings/oneapi.asc /etc/apt/keyrings/intel-gpu.asc \
 && apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates \
 && echo "deb [signed-by=/etc/apt/keyrings/oneapi.asc] ${REPOSITORY} all main" >/etc/apt/sources.list.d/oneapi.list \
 && echo "deb [signed-by=/etc/apt/keyrings/intel-gpu.asc] ${GPU_REPOSITORY}" >/etc/apt/sources.list.d/intel-gpu.list \
 && apt-get update \
 && apt-get install --yes --no-install-recommends g++ make intel-oneapi-compiler-dpcpp-cpp intel-oneapi-dpcpp-debugger \
      libze1 libze-intel-gpu1 intel-opencl-icd \
 && rm -rf /var/lib/apt/lists/*

# What setvars.sh would set, so that no entrypoint has to run it.
ENV ONEAPI_ROOT=/opt/intel/oneapi
ENV PATH=${ONEAPI_ROOT}/compiler/latest/bin:${ONEAPI_ROOT}/debugger/latest/opt/debugger/bin:${PATH} \
    LD_LIBRARY_PATH=${ONEAPI_ROOT}/compiler/latest/lib:${ONEAPI_ROOT}/compiler/latest/opt/compiler/lib:${ONEAPI_ROOT}/debugger/latest/opt/debugger/lib:${ONEAPI_ROOT}/tbb/latest/lib:${ONEAPI_ROOT}/tcm/latest/lib:${ONEAPI_ROOT}/umf/latest/lib \
    INTEL_PYTHONHOME=${ONEAPI_ROOT}/debugger/latest/opt/debugger \
    OCL_ICD_FILENAMES=${ONEAPI_ROOT}/compiler/latest/lib/libintelocl.so
