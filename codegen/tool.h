/* Running the system's programs: without a shell, and on files that have no name, so that however
 * the compiler ends there is nothing to clear away. */
#ifndef OG_CODEGEN_TOOL_H
#define OG_CODEGEN_TOOL_H

#include "tensorio/output.h"

/* A command being put together. Set `diags` and leave the rest zero. */
typedef struct og_tool {
    og_diags *diags;
    OG_LIST(const char *) arguments; /* the program's path first */
    OG_LIST(int) files;
} og_tool;

/* The program's path if it is on the PATH, else NULL. */
const char *og_find_tool(og_arena *arena, const char *name);

void og_tool_argument(og_tool *tool, const char *argument);
/* Adds a path by which the program can open `file`. It is the same in every run. */
void og_tool_file(og_tool *tool, const og_output *file);

/* Waits for it to end. If it fails, reports that with what it printed. */
bool og_run_tool(og_tool *tool);

/* A file that a program writes only by name. Its path is passed straight after `flag`. */
typedef struct og_tool_result {
    const char *flag, *name;
    og_text contents;
} og_tool_result;

/* Runs it, and reads those files. They are in a temporary folder, and this thread's signals wait
 * until that is gone. */
bool og_run_tool_for(og_tool *tool, og_tool_result *results, int count);

/* A file in memory that lasts as long as the diagnostics' arena, or until og_close_memory_file.
 * NULL after an error. */
og_output *og_memory_file(const void *bytes, size_t size, og_diags *diags);
void og_close_memory_file(og_output *file);
bool og_read_memory_file(const og_output *file, og_text *out);

#endif
