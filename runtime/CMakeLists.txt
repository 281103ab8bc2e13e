# The runtime is built twice: as a library, for programs that link a generated .o, and as the
# objects that the compiler carries inside itself and puts into each .so and .a.

file(GLOB core_sources CONFIGURE_DEPENDS core/*.c ops/*.c os/*.c)
file(GLOB cuda_sources CONFIGURE_DEPENDS cuda/*.c)
file(GLOB mpi_sources CONFIGURE_DEPENDS mpi/*.c)
file(GLOB nccl_sources CONFIGURE_DEPENDS nccl/*.c)
file(GLOB_RECURSE headers CONFIGURE_DEPENDS *.h)

option(OG_MPI "Support graphs with placements, if MPI is installed" ON)
if(OG_MPI)
  find_package(MPI QUIET COMPONENTS C)
  if(NOT MPI_C_FOUND)
    message(STATUS "MPI is missing, so graphs with placements will run only on one process")
  endif()
endif()

add_library(og_runtime STATIC ${core_sources} ${cuda_sources})
set_target_properties(og_runtime PROPERTIES OUTPUT_NAME opgraph_runtime)
target_link_libraries(og_runtime PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
if(MPI_C_FOUND)
  # A program takes from an archive only what it uses, so only one with a placement needs MPI.
  target_sources(og_runtime PRIVATE ${mpi_sources} ${nccl_sources})
  target_include_directories(og_runtime SYSTEM PRIVATE ${MPI_C_INCLUDE_DIRS})
  list(TRANSFORM MPI_C_INCLUDE_DIRS PREPEND -isystem OUTPUT_VARIABLE mpi_flags)
  set(nccl_flags ${mpi_flags})
endif()

# These take none of the build's own flags: a sanitized compiler still makes plain libraries.
set(flags -std=c11 -D_GNU_SOURCE -O2 -fPIC -fvisibility=hidden -ffunction-sections -fdata-sections
          -fno-stack-protector -fno-ident -fno-plt -I${PROJECT_SOURCE_DIR})
set(flags_aarch64 -mno-outline-atomics) # which would need libgcc
if(OG_COVERAGE)
  # Each library then carries Clang's counting code, with every counter, used or not.
  execute_process(COMMAND ${CMAKE_C_COMPILER} --print-runtime-dir
                  OUTPUT_VARIABLE clang_libraries OUTPUT_STRIP_TRAILING_WHITESPACE)
  find_library(OG_PROFILE NAMES clang_rt.profile clang_rt.profile-${CMAKE_SYSTEM_PROCESSOR}
               PATHS ${clang_libraries} ${clang_libraries}/../linux REQUIRED)
  list(APPEND flags_${CMAKE_SYSTEM_PROCESSOR} ${og_coverage_flags} -noprofilelib
       -fno-function-sections -Wl,--force-group-allocation)
  set(core_libraries_${CMAKE_SYSTEM_PROCESSOR} -u __llvm_profile_runtime ${OG_PROFILE}
      -Wl,--wrap=atexit,--wrap=__llvm_write_binary_ids ${PROJECT_SOURCE_DIR}/cmake/coverage_stubs.c)
endif()
set(carried_dir ${CMAKE_CURRENT_BINARY_DIR}/carried)
set(carried "")

foreach(architecture x86_64 aarch64)
  if(architecture STREQUAL CMAKE_SYSTEM_PROCESSOR)
    set(compiler ${CMAKE_C_COMPILER})
    set(parts core cuda)
    if(MPI_C_FOUND)
      list(APPEND parts mpi nccl)
    endif()
  else()
    find_program(OG_${architecture}_CC ${architecture}-linux-gnu-gcc)
    set(compiler ${OG_${architecture}_CC})
    set(parts core)
  endif()
  if(NOT compiler)
    message(STATUS "${architecture}-linux-gnu-gcc is missing, so that target will give only a .o")
    continue()
  endif()

  set(folder ${carried_dir}/${architecture})
  file(MAKE_DIRECTORY ${folder})
  set(objects "")
  foreach(part IN LISTS parts)
    add_custom_command(OUTPUT ${folder}/${part}.o
      COMMAND ${compiler} ${flags} ${flags_${architecture}} ${${part}_flags} -nostdlib -r
              -o ${folder}/${part}.o ${${part}_sources} ${${part}_libraries_${architecture}}
      DEPENDS ${${part}_sources} ${headers}
      COMMENT "Building the ${part} runtime for ${architecture}" VERBATIM)
    list(APPEND objects ${folder}/${part}.o)
  endforeach()
  add_custom_command(OUTPUT ${folder}/libc.so.6
    COMMAND ${CMAKE_COMMAND} -DCOMPILER=${compiler} -DNM=${CMAKE_NM} "-DOBJECTS=${objects}"
            -P ${CMAKE_CURRENT_SOURCE_DIR}/LibcStub.cmake
    DEPENDS ${objects} LibcStub.cmake WORKING_DIRECTORY ${folder}
    COMMENT "Listing what the runtime for ${architecture} needs of the C library" VERBATIM)
  list(APPEND carried ${objects} ${folder}/libc.so.6)
endforeach()

include(OtherSystems.cmake)

configure_file(opgraph_runtime.h ${carried_dir}/opgraph_runtime.h COPYONLY)
list(APPEND carried ${carried_dir}/opgraph_runtime.h)
if(MPI_C_FOUND)
  list(JOIN MPI_C_LIBRARIES "\n" mpi_libraries)
  file(CONFIGURE OUTPUT ${carried_dir}/mpi_libraries CONTENT "${mpi_libraries}\n")
  list(APPEND carried ${carried_dir}/mpi_libraries)
endif()

add_library(og_carried_runtime STATIC)
og_embed(og_carried_runtime og_runtime_files BASE ${carried_dir} FILES ${carried})
