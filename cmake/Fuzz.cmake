# The replay of tests/fuzz/corpus for ctest and, with fuzzer-no-link among the sanitizers, one
# libFuzzer program for each reader. scripts/fuzz builds and runs those.

set(fuzz ${PROJECT_SOURCE_DIR}/tests/fuzz)
file(GLOB harness CONFIGURE_DEPENDS ${fuzz}/*.c)
list(REMOVE_ITEM harness ${fuzz}/replay.c ${fuzz}/libfuzzer.c)
add_library(og_fuzz OBJECT ${harness})
target_link_libraries(og_fuzz PUBLIC og_driver og_protobuf_c m)
target_link_options(og_fuzz PUBLIC LINKER:--wrap=open,--wrap=realpath) # see scratch.c

function(og_fuzz_program name source)
  add_executable(${name} ${fuzz}/${source})
  target_link_libraries(${name} PRIVATE og_fuzz)
  set_target_properties(${name} PROPERTIES
    OG_SHARED_LIBRARIES ON RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endfunction()

og_fuzz_program(fuzz_replay replay.c)
foreach(reader og npy safetensors onnx)
  file(GLOB corpus CONFIGURE_DEPENDS ${fuzz}/corpus/${reader}/*)
  add_test(NAME fuzz/${reader} COMMAND fuzz_replay ${reader} ${corpus})
  set_tests_properties(fuzz/${reader} PROPERTIES TIMEOUT 300)
  if(OG_SANITIZE MATCHES fuzzer-no-link)
    og_fuzz_program(fuzz_${reader} libfuzzer.c)
    target_compile_definitions(fuzz_${reader} PRIVATE READER=fuzz_${reader})
    target_link_options(fuzz_${reader} PRIVATE -fsanitize=fuzzer)
  endif()
endforeach()
