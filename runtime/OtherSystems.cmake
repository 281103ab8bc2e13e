# Adds the runtime for WebAssembly and for Windows to `carried`, as far as the tools are there.

find_program(OG_CLANG NAMES clang-19 clang-20 clang-21 clang-22 clang)
if(OG_CLANG)
  # Those of the same release, which can read its bitcode.
  file(REAL_PATH ${OG_CLANG} clang)
  cmake_path(GET clang PARENT_PATH clang_folder)
  find_program(OG_LLVM_LINK llvm-link PATHS ${clang_folder} NO_DEFAULT_PATH)
endif()
if(NOT OG_CLANG OR NOT OG_LLVM_LINK)
  message(STATUS "Clang is missing, so there will be no libraries for WebAssembly or Windows")
  return()
endif()

# og_carry_core(FOLDER SOURCES file... OPTIONS word...). These formats have no `ld -r`, so the
# sources are made into one object by way of bitcode.
macro(og_carry_core folder)
  cmake_parse_arguments(arg "" "" "SOURCES;OPTIONS" ${ARGN})
  list(APPEND arg_OPTIONS -ffunction-sections -fdata-sections)
  list(TRANSFORM arg_SOURCES REPLACE ".*/(.*)\\.c$" "\\1.bc" OUTPUT_VARIABLE bitcode)
  file(MAKE_DIRECTORY ${carried_dir}/${folder})
  add_custom_command(OUTPUT ${carried_dir}/${folder}/core.o
    COMMAND ${OG_CLANG} ${arg_OPTIONS} -std=c11 -Wall -Wextra -fno-stack-protector -fno-ident
            -I${PROJECT_SOURCE_DIR} -c -emit-llvm ${arg_SOURCES}
    COMMAND ${OG_LLVM_LINK} ${bitcode} -o all.bc
    COMMAND ${OG_CLANG} ${arg_OPTIONS} -Qunused-arguments -Xclang -disable-llvm-passes -c all.bc -o core.o
    DEPENDS ${arg_SOURCES} ${headers} WORKING_DIRECTORY ${carried_dir}/${folder}
    COMMENT "Building the runtime for ${folder}" VERBATIM)
  list(APPEND carried ${carried_dir}/${folder}/core.o)
endmacro()

# Linkers for both have to be told what to export.
file(STRINGS opgraph_runtime.h public REGEX "^OG_PUBLIC ")
string(REGEX MATCHALL "og_[a-z_]+\\(" public "${public}")
string(REGEX REPLACE "\\(;?" "\n" public "${public}")
file(CONFIGURE OUTPUT ${carried_dir}/public_functions CONTENT "${public}")
list(APPEND carried ${carried_dir}/public_functions)

file(GLOB wasm_sources CONFIGURE_DEPENDS wasm/*.c)
og_carry_core(wasm32 SOURCES ${core_sources} ${wasm_sources}
  OPTIONS --target=wasm32 -mcpu=mvp -msimd128 -mbulk-memory -msign-ext -mnontrapping-fptoint
          -ffreestanding -fbuiltin -Os)

find_path(OG_WINDOWS_HEADERS windows.h PATHS /usr/share/mingw-w64/include
          /usr/x86_64-w64-mingw32/include NO_DEFAULT_PATH)
if(NOT OG_WINDOWS_HEADERS)
  message(STATUS "mingw-w64-common is missing, so targets for Windows will give only a .o")
  return()
endif()
foreach(architecture x86_64 aarch64)
  set(folder ${carried_dir}/${architecture}-windows)
  og_carry_core(${architecture}-windows SOURCES ${core_sources}
    OPTIONS --target=${architecture}-w64-mingw32 -isystem ${OG_WINDOWS_HEADERS} -O2)
  add_custom_command(OUTPUT ${folder}/kernel32.lib ${folder}/msvcrt.lib
    COMMAND ${CMAKE_COMMAND} -DTOOLS=${clang_folder} -DARCHITECTURE=${architecture}
            -P ${CMAKE_CURRENT_SOURCE_DIR}/ImportLibraries.cmake
    DEPENDS ${folder}/core.o ImportLibraries.cmake WORKING_DIRECTORY ${folder}
    COMMENT "Listing what the runtime for ${architecture} needs of Windows" VERBATIM)
  list(APPEND carried ${folder}/kernel32.lib ${folder}/msvcrt.lib)
endforeach()
