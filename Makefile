# Short names for the usual jobs. CMake does the building; docs/development.md describes each target.
MODEL = HuggingFaceTB/SmolLM2-135M-Instruct
PROMPT = Explain in three sentences why the sky is blue.
CMAKE_FLAGS =
SAMPLE =
SECONDS = 600
TARGETS =
PREFIX = /usr/local

# The user's text reaches the shell through the environment, and make expands nothing in it.
override MODEL := $(value MODEL)
override PROMPT := $(value PROMPT)
export MODEL PROMPT
MAKEOVERRIDES =

# Kernels for every GPU take minutes to compile, and sanitizers do not reach them at all.
NATIVE = -DTENON_GPU_NATIVE=ON $(CMAKE_FLAGS)
SANITIZED = -DTENON_TESTS=ON -DTENON_WERROR=ON -DCMAKE_BUILD_TYPE=RelWithDebInfo -DTENON_GPU_KERNELS=OFF $(NATIVE)
FUZZED = -DTENON_TESTS=ON -DTENON_FUZZ=ON -DCMAKE_C_COMPILER=clang -DTENON_SANITIZE=address,undefined \
	-DCMAKE_BUILD_TYPE=Fuzz -DCMAKE_C_FLAGS_FUZZ=-O1 -DTENON_GPU_KERNELS=OFF $(NATIVE)

.PHONY: build setup run test lint test-clients test-sanitize test-threads test-oracle test-full fuzz bundle clean
.PHONY: install dist deb test-packages
.NOTPARALLEL:

build:
	@scripts/build.sh build $(CMAKE_FLAGS)

setup:
	@scripts/packages.sh build

run: setup
	@scripts/build.sh build $(NATIVE)
	@scripts/answer.sh "$$MODEL" "$$PROMPT"

test:
	@scripts/packages.sh build test
	@scripts/build.sh build -DTENON_TESTS=ON $(NATIVE)
	@scripts/test.sh build

lint:
	@scripts/packages.sh build test lint
	@scripts/build.sh --configure-only build-lint -DTENON_TESTS=ON $(NATIVE)
	@scripts/lint.sh build-lint $(if $(SAMPLE),sample)

test-clients:
	@scripts/packages.sh build test clients
	@scripts/build.sh build -DTENON_TESTS=ON $(NATIVE)
	@scripts/test.sh build clients

test-sanitize:
	@scripts/packages.sh build test
	@scripts/build.sh build-asan $(SANITIZED) -DTENON_SANITIZE=address,undefined
	@scripts/test.sh build-asan $(if $(SAMPLE),sample)

test-threads:
	@scripts/packages.sh build test
	@scripts/build.sh build-tsan $(SANITIZED) -DTENON_SANITIZE=thread
	@scripts/test.sh build-tsan threads

test-oracle:
	@scripts/packages.sh build test $(if $(ORACLE_PYTHON),,venv)
	@scripts/build.sh build -DTENON_TESTS=ON $(NATIVE)
	@scripts/test.sh build oracle

test-full:
	@scripts/packages.sh build test lint portability gpu clients packaging
	@$(MAKE) --no-print-directory CMAKE_FLAGS='$(CMAKE_FLAGS)' test lint test-clients test-sanitize test-threads \
		test-oracle
	@scripts/test.sh build slow
	@scripts/test.sh build conformance

fuzz:
	@scripts/packages.sh build test fuzz
	@scripts/build.sh --configure-only build-fuzz $(FUZZED)
	@scripts/fuzz.sh build-fuzz $(SECONDS) $(TARGETS)

bundle:
	@scripts/packages.sh build test
	@scripts/build.sh build -DTENON_TESTS=ON -DTENON_GPU_NATIVE=OFF $(CMAKE_FLAGS)
	@scripts/bundle.sh build build-bundle

install: build
	@cmake --install build --prefix "$(PREFIX)"

dist:
	@scripts/dist.sh build-dist

deb:
	@scripts/packages.sh build deb
	@scripts/deb.sh

test-packages: deb
	@scripts/packages.sh test packaging roots
	@scripts/test.sh build-deb packages

clean:
	rm -rf build build-asan build-tsan build-lint build-fuzz build-pocl build-lavapipe-* build-bundle build-dist build-deb
