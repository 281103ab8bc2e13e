# Generates the reader of onnx.proto. Newer protobuf-c has only a plugin for protoc.
if(NOT TARGET og_protobuf_c)
  message(FATAL_ERROR "libprotobuf-c is missing. On Debian, install libprotobuf-c-dev.")
endif()
find_program(OG_PROTOC NAMES protoc-c protoc)
if(NOT OG_PROTOC)
  message(FATAL_ERROR "protoc-c is missing. On Debian, install protobuf-c-compiler.")
endif()

set(schema ${PROJECT_SOURCE_DIR}/frontend/onnx/onnx.proto)
set(schema_root ${CMAKE_CURRENT_BINARY_DIR}/schema)
set(reader ${schema_root}/frontend/onnx/onnx.pb-c)
file(MAKE_DIRECTORY ${schema_root})
add_custom_command(
  OUTPUT ${reader}.c ${reader}.h
  COMMAND ${OG_PROTOC} --c_out=${schema_root} -I${PROJECT_SOURCE_DIR} ${schema}
  DEPENDS ${schema}
  VERBATIM)

target_sources(og_frontend PRIVATE ${reader}.c ${reader}.h)
target_include_directories(og_frontend SYSTEM PRIVATE ${schema_root})
target_link_libraries(og_frontend PRIVATE og_protobuf_c)
