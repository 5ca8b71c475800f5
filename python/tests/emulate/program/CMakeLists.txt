cmake_minimum_required(VERSION 3.20)
project(program CXX)

include(CheckCXXCompilerFlag)
check_cxx_compiler_flag(-fsycl HAS_SYCL)
if(NOT HAS_SYCL)
  message(FATAL_ERROR "the compiler has no SYCL")
endif()

add_compile_options(-fsycl -fsycl-targets=intel_gpu_bmg_g21 -Wall -Werror)
add_link_options(-fsycl -fsycl-targets=intel_gpu_bmg_g21 -ftarget-register-alloc-mode=pvc:large)

add_library(callee STATIC callee.cpp)
set_target_properties(callee PROPERTIES POSITION_INDEPENDENT_CODE ON)
add_library(kernels SHARED kernels.cpp)
target_link_libraries(kernels PRIVATE callee)
add_executable(program main.cpp)
target_link_libraries(program PRIVATE kernels)
