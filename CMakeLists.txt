cmake_minimum_required(VERSION 3.20)
# C++ is enabled only because LLVM's static libraries need its runtime.
project(opgraph VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Ahead-of-time compiler from tensor graphs to plain C functions")

option(OG_SHARED_LLVM "Link LLVM's shared library: quick to link, slow to start" OFF)
option(OG_WERROR "Treat compiler warnings as errors" OFF)
option(OG_COVERAGE "Count the branches taken, for scripts/coverage; needs Clang" OFF)
option(OG_TESTS "Build the tests" ON)
set(OG_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=, such as address,undefined")

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(GNUInstallDirs)
include(Flags)
include(Libraries)
include(LLVM)
include(Embed)

# A static library of every C file in or below a folder, followed by what it links.
function(og_folder_library target folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.c)
  add_library(${target} STATIC ${sources})
  target_link_libraries(${target} PUBLIC ${ARGN})
endfunction()

og_folder_library(og_support support m)
og_folder_library(og_target target og_ir)
og_folder_library(og_ir ir og_support)
og_folder_library(og_tensorio tensorio og_ir og_jansson og_z)
og_folder_library(og_passes passes og_target og_ir)

add_subdirectory(frontend)
add_subdirectory(runtime)
add_subdirectory(codegen)
add_subdirectory(driver)
add_subdirectory(python)

if(NOT SKBUILD)
  include(Install)
endif()
if(OG_TESTS)
  enable_testing()
  include(Tests)
endif()
