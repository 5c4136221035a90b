# GitHub's own Macs are virtual, and their GPU lacks Metal 3. There Apple's compiler takes every kernel, and the CPU is
# checked. To check Metal too, start it by hand with the label of a real Mac.
name: macOS

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:
    inputs:
      runner:
        description: The label of a runner with a GPU of Apple's own
        required: false

permissions:
  contents: read

jobs:
  check:
    runs-on: ${{ inputs.runner || 'macos-15' }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - name: Install the dependencies
        run: brew install cmake ninja pkgconf hwloc jansson pcre2 utf8proc libmicrohttpd openssl@3 libedit shaderc spirv-cross

      - name: Build
        run: |
          PKG_CONFIG_PATH="$(brew --prefix libedit)/lib/pkgconfig" make build
          test -e build/lib/tenon/libtenon-metal.so

      - name: Compile every kernel with Apple's compiler
        run: |
          for source in build/plugins/metal/shaders/*.metal; do
            xcrun -sdk macosx metal -std=metal3.0 -fno-fast-math -c "$source" -o "$source.air"
          done

      - name: List the devices
        run: build/bin/tenon devices

      - name: Check every device
        run: build/bin/tenon check --filter '!/big-' --timeout 300

      - name: Check Metal in full, and under its validation layer
        if: inputs.runner
        run: |
          build/bin/tenon check -dev Metal0 --timeout 300
          MTL_DEBUG_LAYER=1 build/bin/tenon check -dev Metal0 --quick --timeout 300

      - name: Run an installed copy
        run: |
          cmake --install build --prefix "$RUNNER_TEMP/tenon"
          "$RUNNER_TEMP/tenon/bin/tenon" bench --shape tiny -p 32 -n 8 -r 1
