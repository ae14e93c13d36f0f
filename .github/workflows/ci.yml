name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      # The tests are written for Debian 12, as root, and start engines and a cluster of their own.
      - name: Run .ci/run on Debian
        run: |
          docker run --privileged --init --env CI=true --volume "$PWD:/gdbside" --workdir /gdbside \
            --volume /var/lib/docker --volume /var/tmp rust:1.95-bookworm bash -ec '
              git config --global --add safe.directory /gdbside
              rustup component add clippy rustfmt
              curl -fsSL -o /usr/local/bin/micromamba \
                https://github.com/mamba-org/micromamba-releases/releases/latest/download/micromamba-linux-64
              chmod +x /usr/local/bin/micromamba
              .ci/run'

  # This needs the advisory database, so .ci/run, which also works offline, leaves it out.
  advisories:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: EmbarkStudios/cargo-deny-action@v2
        with:
          command: check advisories
