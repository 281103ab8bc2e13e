/* Arguments that several tables of built-ins take. */
#include "frontend/builtins/builtins.h"

#include <string.h>

bool og_as_index(og_elaborator *elaborator, og_datum value, int rank, og_shape *index)
{
    return og_as_sizes(elaborator, value, index) &&
           (index->rank == rank ||
            og_mismatch(elaborator, value, og_format(elaborator->arena, "a list of %d", rank)));
}

bool og_as_combiner(og_elaborator *elaborator, og_datum value, bool may_replace, og_op *combine)
{
    static const char *const names[] = {"replace", "add", "mul", "minimum", "maximum", NULL};
    static const og_op ops[] = {OG_WHERE, OG_ADD, OG_MUL, OG_MINIMUM, OG_MAXIMUM};
    if (may_replace && value.kind == OG_DATUM_STRING &&
        strcmp(value.string, og_ops[OG_WHERE].name) == 0)
        value.string = "replace"; /* as dumps spell it */
    int choice = og_as_choice(elaborator, value, names + !may_replace);
    *combine = ops[choice < 0 ? 0 : choice + !may_replace];
    return choice >= 0;
}
