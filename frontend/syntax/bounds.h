/* The limits on a program, which docs/language.md states. Each is far above real use, and low
 * enough that passing it costs little time, memory or stack. */
#ifndef OG_FRONTEND_SYNTAX_BOUNDS_H
#define OG_FRONTEND_SYNTAX_BOUNDS_H

enum {
    OG_MAX_SOURCE_BYTES = 32 << 20,
    OG_MAX_BRACKETS = 200,
    OG_MAX_IMPORT_DEPTH = 100,
    OG_MAX_DEPTH = 1000,         /* of expressions and inlined calls, together */
    OG_MAX_BLOCKS = 32,          /* run-time loops and branches, one inside another */
    OG_MAX_WRITTEN_OUT = 100000, /* trips of one loop, or items of a range */
    OG_MAX_NODES = 1000000,      /* in one graph */
    OG_MAX_STEPS = 20000000,     /* expressions evaluated and list items made, for one graph */
    OG_MAX_SIZE_EXPRESSIONS = 8000000, /* made for one graph, those that proofs try included */
    OG_FILE_FACTOR = 4,  /* a file's graphs together may have this many times the nodes and steps */
    OG_MAX_ERRORS = 100, /* after which the front end gives up */
    OG_MAX_REPEATED_ERRORS = 1000, /* the same, for those that a fn gives again at each call */
};

#endif
