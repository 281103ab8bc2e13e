/* Stand-ins for two things that Clang's counting code calls, when a generated library carries it.
 */

/* The counters are in their file all along, and a library has no start-up files to give atexit. */
int __wrap_atexit(void (*function)(void))
{
    (void)function;
    return 0;
}

/* Only some libraries have a build id, and all are to share one file. */
int __wrap___llvm_write_binary_ids(void *writer)
{
    (void)writer;
    return 0;
}
