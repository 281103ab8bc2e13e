# Defines the imported target og_llvm, and OG_LLVM_VERSION and OG_LLVM_BINDIR.

function(og_is_supported_llvm result program)
  execute_process(COMMAND ${program} --version OUTPUT_VARIABLE version ERROR_QUIET)
  if(NOT version MATCHES "^(19|2[0-2])\\.")
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

function(og_ask_llvm result)
  execute_process(COMMAND ${OG_LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE answer
                  RESULT_VARIABLE failed OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(failed)
    set(answer "")
  endif()
  separate_arguments(answer UNIX_COMMAND "${answer}")
  set(${result} ${answer} PARENT_SCOPE)
endfunction()

find_program(OG_LLVM_CONFIG
  NAMES llvm-config-19 llvm-config-20 llvm-config-21 llvm-config-22 llvm-config
  DOC "The llvm-config of LLVM 19, 20, 21 or 22")
set(supported TRUE)
og_is_supported_llvm(supported ${OG_LLVM_CONFIG})
if(NOT supported)
  set(found ${OG_LLVM_CONFIG})
  unset(OG_LLVM_CONFIG CACHE) # so that the next run looks again
  message(FATAL_ERROR "opgraph needs LLVM 19 to 22, which ${found} is not. On Debian, install "
                      "llvm-19-dev; or choose one with -DOG_LLVM_CONFIG=/path/to/llvm-config.")
endif()

og_ask_llvm(OG_LLVM_VERSION --version)
og_ask_llvm(OG_LLVM_BINDIR --bindir)
og_ask_llvm(llvm_include --includedir)
og_ask_llvm(llvm_shared --link-shared --libfiles)
og_ask_llvm(llvm_static --link-static --libfiles x86codegen aarch64codegen
            webassemblycodegen nvptxcodegen passes)
message(STATUS "Using LLVM ${OG_LLVM_VERSION}")

add_library(og_llvm INTERFACE IMPORTED GLOBAL)
target_include_directories(og_llvm INTERFACE ${llvm_include})

if(OG_SHARED_LLVM OR NOT llvm_static)
  target_link_libraries(og_llvm INTERFACE ${llvm_shared})
  return()
endif()

# Loading the shared library takes longer than compiling a small graph does. The system libraries
# are named here because llvm-config also lists those of parts that are not linked.
og_find_library(zstd zstd.h)
# They go by path, since CMake may move a target ahead of the archives that need it.
set(llvm_system "")
foreach(library og_z og_zstd)
  if(TARGET ${library})
    get_target_property(path ${library} INTERFACE_LINK_LIBRARIES)
    list(APPEND llvm_system ${path})
  endif()
endforeach()
list(APPEND llvm_system Threads::Threads ${CMAKE_DL_LIBS} m)
add_library(og_llvm_static INTERFACE IMPORTED GLOBAL)
target_link_libraries(og_llvm_static INTERFACE ${llvm_static} ${llvm_system})
if(llvm_shared)
  target_link_libraries(og_llvm INTERFACE "$<IF:${og_wants_shared},${llvm_shared},og_llvm_static>")
else()
  target_link_libraries(og_llvm INTERFACE og_llvm_static)
endif()
