# Checks of the C++ core. They need Linux, and `neon` needs g++-aarch64-linux-gnu and qemu-user.
.PHONY: asan ubsan tsan test-generic512 check-symbols neon

KERNELS := skmlp/_engine/kernels
# The environment's stamp. Set it to nothing to use a PYTHON that already has the test extras.
NATIVE_ENVIRONMENT ?= $(VENV)/.test
# The test of a thousand fits takes many minutes in an instrumented build.
NATIVE_TESTS ?= tests/native -k "not threads_are_reused"
# The instruction sets that asan builds beside the baseline. bfloat16 comes with avx512.
ASAN_SETS ?= avx2;avx512
NATIVE_PYTHON = $(abspath $(PYTHON))

# $(call native-build,name,instruction sets,compiler flags): a copy of the package and its tests in
# build/name/tree, with a core of its own.
define native-build
	$(PYTHON) -c "import cmake, nanobind" 2>/dev/null || $(PYTHON) -m pip install -q cmake nanobind
	$(dir $(PYTHON))cmake -S . -B build/$(1) -DPython_EXECUTABLE=$(NATIVE_PYTHON) \
		-DSKMLP_SETS="$(2)" -DCMAKE_BUILD_TYPE=Checked -DCMAKE_CXX_FLAGS="$(3)"
	$(dir $(PYTHON))cmake --build build/$(1) -j $(WORKERS)
	rm -rf build/$(1)/tree && mkdir build/$(1)/tree
	cp -R skmlp tests pyproject.toml build/$(1)/tree
	rm -f build/$(1)/tree/skmlp/_engine/_core*
	cp build/$(1)/_core*.so build/$(1)/tree/skmlp/_engine
endef

# $(call native-test,name,environment). Without `site`, an editable install cannot redirect the
# import to the ordinary core. Reports go straight to the terminal, as they end the process.
define native-test
	cd build/$(1)/tree && \
		PYTHONPATH="$$PWD:$$($(NATIVE_PYTHON) -c 'import site; print(*site.getsitepackages(), sep=":")')" \
		OPENBLAS_NUM_THREADS=1 $(2) $(NATIVE_PYTHON) -S -m pytest -q --capture=sys $(NATIVE_TESTS)
endef

preload = LD_PRELOAD="$$($(CXX) -print-file-name=$(1).so) $$($(CXX) -print-file-name=libstdc++.so)"

# One build serves both. Python frees little at exit, so leaks have a test of their own.
ubsan: asan
asan: $(NATIVE_ENVIRONMENT)
	$(call native-build,address,$(ASAN_SETS),-Og -g1 -fsanitize=address -fsanitize=undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
	$(call native-test,address,$(call preload,libasan) ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1)

tsan: $(NATIVE_ENVIRONMENT)
	$(call native-build,thread,,-Og -g1 -fsanitize=thread)
	$(call native-test,thread,$(call preload,libtsan) TSAN_OPTIONS=halt_on_error=1:die_after_fork=0 setarch -R)

# The width and the tile of AVX-512, on any processor.
test-generic512: $(NATIVE_ENVIRONMENT)
	$(call native-build,generic512,generic512,-Og)
	$(call native-test,generic512,)

# Code built for one instruction set may export its table and nothing else, and may not run at load.
check-symbols: $(VENV)/.core
	for object in $$(find build -path '*avx*' -name '*.cpp.o' -not -path 'build/address/*'); do \
		test "$$(nm -g --defined-only $$object | wc -l)" = 1 && ! nm $$object | grep GLOBAL__sub || exit 1; \
	done; test -n "$$object"

ARM := aarch64-linux-gnu-g++ -std=c++17 -Wall -Wextra -Wno-psabi -ffp-contract=off -fno-math-errno
ARM_OBJECTS := $(foreach set,baseline generic512,build/neon/$(set)-float.o build/neon/$(set)-double.o)

build/neon/baseline-%.o: $(CORE_SOURCES)
	mkdir -p $(@D)
	$(ARM) -O2 -DSKMLP_SET=baseline -DSKMLP_VECTOR_BYTES=16 -DSKMLP_REAL=$* -c $(KERNELS)/simd/table.cpp -o $@

build/neon/generic512-%.o: $(CORE_SOURCES)
	mkdir -p $(@D)
	$(ARM) -Og -DSKMLP_SET=generic512 -DSKMLP_VECTOR_BYTES=64 -DSKMLP_REAL=$* -c $(KERNELS)/simd/table.cpp -o $@

neon: $(ARM_OBJECTS)
	$(ARM) -Og -static -pthread -I$(KERNELS) tests/native/emulated.cpp $(KERNELS)/*.cpp $^ -o build/neon/check
	qemu-aarch64 build/neon/check
