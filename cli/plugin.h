/* `--plugin FILE`, and algorithms named on the command line. */
#ifndef CLI_PLUGIN_H
#define CLI_PLUGIN_H

#include "algorithm/custom.h"
#include "algorithm/prove.h"

#define PLUGIN_OPTION(files)                                                                              \
    {                                                                                                     \
        0, "plugin", "FILES", "load these shared objects (a:b), which register algorithms and operators", \
            .string = (files)                                                                             \
    }

/* Loads each of the ':'-separated shared objects for good, and calls its tutti_plugin_init. Null is none. */
tutti_status plugins_load(const char *files);

/* The name of the one algorithm that is registered for `kind`; null if there is none, or several. */
const char *plugins_sole_algorithm(collective kind);

/* Whether an argument means an MSCCL file rather than an algorithm's name. */
bool names_plan_file(const char *argument);

/* Finds the shipped or registered algorithm or operator `name`, or loads that MSCCL file without proving it.
 * Sets what the algorithm fixes: call->kind for an operator or a file, and call->size for a file. */
tutti_status plugin_resolve(const char *name, plan_call *call, const algorithm **found);

#endif
