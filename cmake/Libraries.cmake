# Third-party libraries other than LLVM.

# Defines the imported target og_NAME if the header and the library are there. The static library
# is preferred, because each shared one adds to the start-up time of every command. A consumer
# whose OG_SHARED_LIBRARIES property is set gets the shared one, as a shared library must.
# With REQUIRED, a missing library is an error that names the Debian PACKAGE.
function(og_find_library name header)
  cmake_parse_arguments(PARSE_ARGV 2 arg REQUIRED PACKAGE "")
  string(MAKE_C_IDENTIFIER ${name} id)
  find_path(OG_${id}_INCLUDE ${header})
  find_library(OG_${id}_STATIC NAMES lib${name}.a ${name})
  find_library(OG_${id}_SHARED NAMES ${name})
  if(OG_${id}_INCLUDE AND OG_${id}_STATIC)
    add_library(og_${id} INTERFACE IMPORTED GLOBAL)
    target_include_directories(og_${id} INTERFACE ${OG_${id}_INCLUDE})
    target_link_libraries(og_${id} INTERFACE
      "$<IF:${og_wants_shared},${OG_${id}_SHARED},${OG_${id}_STATIC}>")
  elseif(arg_REQUIRED)
    message(FATAL_ERROR "lib${name} is missing. On Debian, install ${arg_PACKAGE}.")
  endif()
endfunction()
set(og_wants_shared "$<BOOL:$<TARGET_PROPERTY:OG_SHARED_LIBRARIES>>")

find_package(Threads REQUIRED)
og_find_library(z zlib.h REQUIRED PACKAGE zlib1g-dev)
og_find_library(jansson jansson.h REQUIRED PACKAGE libjansson-dev)
og_find_library(protobuf-c protobuf-c/protobuf-c.h REQUIRED PACKAGE libprotobuf-c-dev)
