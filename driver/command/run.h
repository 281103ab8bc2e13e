/* The parts of `opgraph run`. */
#ifndef OG_DRIVER_COMMAND_RUN_H
#define OG_DRIVER_COMMAND_RUN_H

#include "driver/command/command.h"
#include "driver/settings.h"
#include "tensorio/tensorio.h"

/* What the command line gives a graph. */
typedef struct og_arguments {
    og_settings named;
    OG_LIST(og_tensor_file *) files; /* that supply inputs by name */
} og_arguments;

/* One call of one graph. Tensors are in the host's memory. */
typedef struct og_run {
    og_diags *diags;
    const og_graph *graph; /* its signature as it was after `infer`, and so of whole tensors */
    int64_t *sizes;
    og_tensor *inputs; /* as given, and so mapped and read-only */
    og_tensor *outputs;
    uint64_t seed, threads;
    const char *destination; /* the value of -o, or NULL */
    og_text *out;            /* for standard output */
    /* Unless the evaluator is to be used: */
    const og_loaded *library;
    const og_graph_descriptor *descriptor;
    og_context *context; /* set by og_prepare_call, with */
    void **arguments;    /* what the entry point takes */
    /* Unless NULL, writes the .npy file of an output whose data is not in this process. */
    bool (*write_npy)(const struct og_run *run, int output, og_output *file);
} og_run;

/* inputs.c */
bool og_read_arguments(og_words words, og_arguments *arguments, og_diags *diags);
/* Runs the front end. A model may need some inputs at compile time, such as a reduction's axes, so
 * it is offered all of the arguments, and marks those that it takes as used. */
bool og_infer_with_arguments(og_compilation *compilation, og_arguments *arguments);
/* Gives the run its sizes and inputs, with the signature's dtypes and shapes. */
bool og_bind_arguments(og_run *run, const og_arguments *arguments);

/* call.c */
/* Reports the context's error unless the status is OG_OK. */
bool og_run_succeeded(const og_run *run, og_status status);
/* Puts the inputs, and room for the outputs, where the library needs them: all but the call. */
bool og_prepare_call(og_run *run);
/* Calls the library on the inputs, on the host or on its device, and sets the outputs. */
bool og_call_library(og_run *run);

/* outputs.c */
/* Prints the outputs, or writes them to the destination: all of them, or none. */
bool og_deliver_outputs(og_run *run);

#endif
