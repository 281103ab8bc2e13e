/* Has NVIDIA's assembler turn PTX into code for one GPU. */
#include "codegen/cuda/cuda.h"

#include "codegen/tool.h"

#include <stdlib.h>
#include <unistd.h>

static const char *find_assembler(og_arena *arena)
{
    const char *found = og_find_tool(arena, "ptxas");
    const char *toolkits[] = {getenv("CUDA_HOME"), getenv("CUDA_PATH"), "/usr/local/cuda"};
    for (int i = 0; i < OG_COUNT(toolkits) && !found; i++) {
        const char *path = toolkits[i] ? og_format(arena, "%s/bin/ptxas", toolkits[i]) : NULL;
        found = path && access(path, X_OK) == 0 ? path : NULL;
    }
    return found;
}

bool og_assemble_ptx(og_unit *unit, const og_text *ptx, og_text *cubin)
{
    int sm = unit->options->target.sm;
    const char *path = find_assembler(unit->arena);
    if (!path) {
        og_note(unit->diags, OG_NOWHERE,
                "ptxas is not on the PATH or under CUDA_HOME, so the library holds only PTX, which "
                "the driver will compile for sm_%d when it is first called",
                sm);
        return true;
    }
    og_output *input = og_memory_file(ptx->chars, ptx->length, unit->diags);
    og_output *output = input ? og_memory_file(NULL, 0, unit->diags) : NULL;
    if (!output)
        return false;
    og_tool ptxas = {.diags = unit->diags};
    og_tool_argument(&ptxas, path);
    og_tool_argument(&ptxas, og_format(unit->arena, "-arch=sm_%d", sm));
    og_tool_file(&ptxas, input);
    og_tool_argument(&ptxas, "-o");
    og_tool_file(&ptxas, output);
    bool ok = og_run_tool(&ptxas) && og_read_memory_file(output, cubin);
    og_close_memory_file(input);
    og_close_memory_file(output);
    return ok;
}
