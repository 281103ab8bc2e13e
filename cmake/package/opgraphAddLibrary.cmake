cmake_policy(VERSION 3.20)

# opgraph_add_library(NAME FILE [STATIC | SHARED] [TARGET target] [PREFIX text]
#                     [SET name=value...] [OPTIONS word...])
#
# Compiles a .og or .onnx file. Whatever links NAME can include NAME.h, and is rebuilt when the
# file, an import or a weight file changes. Paths in SET are relative to the current source folder.
# For wasm32 there is nothing to link: NAME builds NAME.wasm, NAME.mjs and NAME.d.mts. The files are
# in ${NAME_FOLDER}.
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
  set(${name}_FOLDER "${folder}" PARENT_SCOPE)
  set(library "${folder}/lib${name}.a")
  set(beside "${folder}/${name}.h")
  set(linked "${library}")
  if(arg_TARGET STREQUAL "wasm32")
    set(library "${folder}/${name}.wasm")
    set(beside "${folder}/${name}.mjs" "${folder}/${name}.d.mts")
  elseif(arg_SHARED AND arg_TARGET MATCHES "-windows")
    set(library "${folder}/${name}.dll")
    set(linked "${folder}/${name}.lib")
    list(APPEND beside "${linked}")
  elseif(arg_SHARED)
    set(library "${folder}/lib${name}.so")
    set(linked "${library}")
  endif()
  file(MAKE_DIRECTORY "${folder}")
  add_custom_command(OUTPUT "${library}" ${beside}
    COMMAND opgraph::opgraph build "${file}" -o "${library}" --depfile "${library}.d" ${options}
    DEPENDS "${file}" "$<TARGET_FILE:opgraph::opgraph>"
    DEPFILE "${library}.d"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "Compiling graphs for ${name}" VERBATIM)

  if(arg_TARGET STREQUAL "wasm32")
    add_custom_target(${name} ALL DEPENDS "${library}")
    return()
  endif()
  add_library(${name} INTERFACE "${library}" "${folder}/${name}.h")
  target_include_directories(${name} INTERFACE "${folder}")
  target_link_libraries(${name} INTERFACE "${linked}")
  if(NOT arg_TARGET MATCHES "-windows")
    target_link_libraries(${name} INTERFACE Threads::Threads ${CMAKE_DL_LIBS})
  endif()
endfunction()
