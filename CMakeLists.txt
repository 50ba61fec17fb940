# Builds skmlp._engine._core. Without a suitable compiler it builds nothing, and skmlp runs on NumPy.
cmake_minimum_required(VERSION 3.18...3.31)
project(skmlp LANGUAGES NONE)

# "generic512" is for tests: the width and tile of AVX-512, on vectors that any processor can run.
set(SKMLP_SETS "avx2;avx512" CACHE STRING "Instruction sets to build beside the baseline")

include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER)
  message(WARNING "No C++ compiler was found: skmlp will have no native engine.")
  return()
endif()
enable_language(CXX)
if(MSVC OR NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  message(WARNING "The kernels need the vector types of GCC or Clang: skmlp will have no native engine.")
  return()
endif()

find_package(Python 3.11 COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  message(WARNING "Python's headers were not found: skmlp will have no native engine.")
  return()
endif()
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(kernels "${CMAKE_CURRENT_SOURCE_DIR}/skmlp/_engine/kernels")
# Only the multiply-adds that the source spells out are fused, so that inlining cannot change bits.
set(options -Wall -Wextra -Wno-psabi -ffp-contract=off -fno-math-errno $<$<CONFIG:Release>:-O2>)

file(GLOB sources CONFIGURE_DEPENDS "${kernels}/*.cpp" "${kernels}/python/*.cpp")
nanobind_add_module(_core NOMINSIZE NOSTRIP ${sources})
target_compile_options(_core PRIVATE ${options})
target_link_libraries(_core PRIVATE Threads::Threads)

# One build of the vector kernels for each dtype. Further arguments are compiler flags.
function(add_instruction_set name vector_bytes)
  foreach(real float double)
    set(target ${name}_${real})
    add_library(${target} OBJECT "${kernels}/simd/table.cpp")
    target_compile_definitions(${target} PRIVATE
      SKMLP_SET=${name} SKMLP_REAL=${real} SKMLP_VECTOR_BYTES=${vector_bytes})
    target_compile_options(${target} PRIVATE ${options} ${ARGN})
    target_sources(_core PRIVATE $<TARGET_OBJECTS:${target}>)
  endforeach()
  string(TOUPPER ${name} upper)
  target_compile_definitions(_core PRIVATE SKMLP_HAS_${upper})
endfunction()

add_instruction_set(baseline 16)
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" SKMLP_X86_64)
# GCC for Windows does not align the stack for vectors wider than 16 bytes.
if(SKMLP_X86_64 AND NOT (WIN32 AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU"))
  if("avx2" IN_LIST SKMLP_SETS)
    add_instruction_set(avx2 32 -mavx2 -mfma)
  endif()
  if("avx512" IN_LIST SKMLP_SETS)
    add_instruction_set(avx512 64 -mavx2 -mfma -mavx512f -mavx512dq -mavx512vl)
  endif()
endif()
if("generic512" IN_LIST SKMLP_SETS)
  add_instruction_set(generic512 64 -Og)
endif()

install(TARGETS _core LIBRARY DESTINATION skmlp/_engine)
