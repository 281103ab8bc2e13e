# Makes ./libc.so.6: a stand-in with just the symbols that OBJECTS use, at the real one's versions.
# Libraries are linked against it, since reading the real one is most of a small link's time, and
# since cross-linking then needs no C library for the target.

function(run)
  execute_process(COMMAND ${ARGN} OUTPUT_VARIABLE output COMMAND_ERROR_IS_FATAL ANY)
  set(output "${output}" PARENT_SCOPE)
endfunction()

# LLVM may turn loops of generated code into these.
file(WRITE probe.c "#include <string.h>\nvoid *used[] = {memcpy, memmove, memset};\n")
run(${COMPILER} -fPIC -shared -nostartfiles -o probe.so probe.c ${OBJECTS})
run(${NM} --dynamic --undefined-only probe.so)
string(REGEX MATCHALL "[A-Za-z0-9_]+@+GLIBC_[0-9.]+" imports "${output}")

set(source "")
set(script "")
set(versions "")
foreach(import IN LISTS imports)
  string(REGEX MATCH "^([^@]+)@+(.*)$" import ${import})
  string(APPEND source "void ${CMAKE_MATCH_1}(void) {}\n")
  string(APPEND names_${CMAKE_MATCH_2} " ${CMAKE_MATCH_1};")
  list(APPEND versions ${CMAKE_MATCH_2})
endforeach()
list(REMOVE_DUPLICATES versions)
foreach(version IN LISTS versions)
  string(APPEND script "${version} { global:${names_${version}} };\n")
endforeach()
file(WRITE stub.c "${source}")
file(WRITE stub.map "${script}")
run(${COMPILER} -w -fno-builtin -fPIC -shared -nostdlib -s -Wl,-soname,libc.so.6
    -Wl,--version-script,stub.map -o libc.so.6 stub.c)
