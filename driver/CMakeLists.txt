file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(og_driver STATIC ${sources})
target_link_libraries(og_driver PUBLIC og_frontend og_passes og_codegen ${CMAKE_DL_LIBS})
target_include_directories(og_driver PUBLIC ${PROJECT_SOURCE_DIR}/runtime)
target_compile_definitions(og_driver PUBLIC
  OG_VERSION="${PROJECT_VERSION}" OG_LLVM_VERSION="${OG_LLVM_VERSION}")

file(GLOB_RECURSE command_sources CONFIGURE_DEPENDS command/*.c)
add_executable(opgraph ${command_sources})
target_link_libraries(opgraph PRIVATE og_driver Threads::Threads)
set_target_properties(opgraph PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
include(inspect/inspect.cmake)

# Start-up is a good part of a small compile. At a fixed address LLVM's tables need no relocating,
# and with a static C++ runtime its symbols need no looking up.
set_target_properties(opgraph PROPERTIES POSITION_INDEPENDENT_CODE OFF LINKER_LANGUAGE CXX)
target_link_options(opgraph PRIVATE -no-pie LINKER:--gc-sections)
if(NOT OG_SANITIZE)
  target_link_options(opgraph PRIVATE -static-libstdc++ -static-libgcc)
endif()

# The compiler as a shared library. It also exports the runtime's functions, which its users need
# for contexts.
add_library(og_compiler SHARED opgraph.c)
target_link_libraries(og_compiler PRIVATE og_driver og_runtime)
set_target_properties(og_compiler PROPERTIES
  OUTPUT_NAME opgraph VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} OG_SHARED_LIBRARIES ON LINKER_LANGUAGE CXX)
file(STRINGS ../runtime/opgraph_runtime.h runtime_functions REGEX "^OG_PUBLIC ")
list(TRANSFORM runtime_functions REPLACE "^[^(]*(og_[a-z_]+)\\(.*" "LINKER:--undefined=\\1")
list(FILTER runtime_functions INCLUDE REGEX "^LINKER:")
target_link_options(og_compiler PRIVATE ${runtime_functions} LINKER:--gc-sections)
