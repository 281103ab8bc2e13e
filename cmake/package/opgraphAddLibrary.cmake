cmake_policy(VERSION 3.20)

# opgraph_add_library(NAME FILE [STATIC | SHARED] [TARGET target] [PREFIX text]
#                     [SET name=value...] [OPTIONS word...])
#
# Compiles a .og or .onnx file. Whatever links NAME can include NAME.h, and is rebuilt when the
# file, an import or a weight file changes. Paths in SET are relative to the current source folder.
function(opgraph_add_library name file)
  cmake_parse_arguments(PARSE_ARGV 2 arg "STATIC;SHARED" "TARGET;PREFIX" "SET;OPTIONS")
  if(arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "opgraph_add_library does not take: ${arg_UNPARSED_ARGUMENTS}")
  endif()
  cmake_path(ABSOLUTE_PATH file NORMALIZE)

  set(options ${arg_OPTIONS})
  if(arg_TARGET)
    list(APPEND options --target ${arg_TARGET})
  endif()
  if(arg_PREFIX)
    list(APPEND options --prefix ${arg_PREFIX})
  endif()
  foreach(setting IN LISTS arg_SET)
    list(APPEND options --set ${setting})
  endforeach()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}.opgraph")
  if(arg_SHARED)
    set(library "${folder}/lib${name}.so")
  else()
    set(library "${folder}/lib${name}.a")
  endif()
  file(MAKE_DIRECTORY "${folder}")
  add_custom_command(OUTPUT "${library}" "${folder}/${name}.h"
    COMMAND opgraph::opgraph build "${file}" -o "${library}" --depfile "${library}.d" ${options}
    DEPENDS "${file}" "$<TARGET_FILE:opgraph::opgraph>"
    DEPFILE "${library}.d"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "Compiling graphs for ${name}" VERBATIM)

  add_library(${name} INTERFACE "${library}" "${folder}/${name}.h")
  target_include_directories(${name} INTERFACE "${folder}")
  target_link_libraries(${name} INTERFACE "${library}" Threads::Threads ${CMAKE_DL_LIBS})
endfunction()
