# How the compiler's own C is compiled.

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
# Assertions stay on: a crash is better than a wrong library.
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g")
set(CMAKE_C_FLAGS_MINSIZEREL "-Os")

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include_directories(${PROJECT_SOURCE_DIR})
add_compile_definitions(_GNU_SOURCE)
# The evaluator has to round as generated code does, so products are never contracted.
add_compile_options(-Wall -Wextra -Wshadow -ffp-contract=off -ffunction-sections -fdata-sections)
add_link_options(LINKER:--as-needed)

if(OG_WERROR)
  add_compile_options(-Werror)
endif()
if(OG_SANITIZE)
  add_compile_options(-fsanitize=${OG_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer -g)
  add_link_options(-fsanitize=${OG_SANITIZE})
endif()
if(OG_COVERAGE)
  # The counters are mapped from their file and shared, so a process that never exits still counts.
  set(og_coverage_flags -fprofile-instr-generate -fcoverage-mapping -fprofile-update=atomic
                        -mllvm=-runtime-counter-relocation)
  add_compile_options("$<$<COMPILE_LANGUAGE:C>:${og_coverage_flags}>")
  add_link_options(-fprofile-instr-generate)
endif()
