# Intel's gdb-oneapi and gdbserver-ze, and nothing else: the server runs on the target's own GPU driver.
ARG BASE=ubuntu:24.04
FROM ${BASE}

ARG REPOSITORY=https://apt.repos.intel.com/oneapi
ARG KEY=https://apt.repos.intel.com/intel-gpg-keys/GPG-PUB-KEY-INTEL-SW-PRODUCTS.PUB

ADD ${KEY} /etc/apt/keyrings/oneapi.asc
RUN chmod 644 /etc/apt/keyrings/oneapi.asc \
 && apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates \
 && echo "deb [signed-by=/etc/apt/keyrings/oneapi.asc] ${REPOSITORY} all main" >/etc/apt/sources.list.d/oneapi.list \
 && apt-get update \
 && apt-get install --yes --no-install-recommends intel-oneapi-dpcpp-debugger \
 && rm -rf /var/lib/apt/lists/*
