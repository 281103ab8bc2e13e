# Writes import libraries for what core.o, in the current folder, takes from Windows' own DLLs, so
# that linking a DLL needs no SDK.

execute_process(COMMAND ${TOOLS}/llvm-nm --undefined-only --format=just-symbols core.o
                OUTPUT_VARIABLE undefined COMMAND_ERROR_IS_FATAL ANY)
# Only Windows' own names have capitals.
string(REGEX MATCHALL "[A-Z][A-Za-z0-9]+" kernel32 "${undefined}")
# LLVM may call these from any code.
list(APPEND kernel32 __chkstk)
set(msvcrt memcpy memmove memset memcmp strlen)

set(machine_x86_64 i386:x86-64)
set(machine_aarch64 arm64)
foreach(library kernel32 msvcrt)
  list(JOIN ${library} "\n" names)
  file(WRITE ${library}.def "LIBRARY ${library}.dll\nEXPORTS\n${names}\n")
  execute_process(COMMAND ${TOOLS}/llvm-dlltool -m ${machine_${ARCHITECTURE}} -d ${library}.def
                          -l ${library}.lib COMMAND_ERROR_IS_FATAL ANY)
endforeach()
