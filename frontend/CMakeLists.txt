find_package(BISON 3.6 REQUIRED)
find_package(FLEX 2.6 REQUIRED)

set(generated ${CMAKE_CURRENT_BINARY_DIR})
bison_target(parser syntax/parser.y ${generated}/parser.c DEFINES_FILE ${generated}/parser.h
             COMPILE_FLAGS "-Wall -Werror")
flex_target(lexer syntax/lexer.l ${generated}/lexer.c DEFINES_FILE ${generated}/lexer.h)
add_flex_bison_dependency(lexer parser)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(og_frontend STATIC ${sources} ${BISON_parser_OUTPUTS} ${FLEX_lexer_OUTPUTS})
target_include_directories(og_frontend PRIVATE ${generated})
target_link_libraries(og_frontend PUBLIC og_tensorio og_ir m)

file(GLOB embedded CONFIGURE_DEPENDS prelude/*.og prelude/onnx/*.og math/*.og)
og_embed(og_frontend og_library_files BASE ${CMAKE_CURRENT_SOURCE_DIR} FILES ${embedded})

include(onnx/onnx.cmake)
