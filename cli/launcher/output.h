/* Passes what ranks write on to the launcher's standard output and error, by whole lines. */
#ifndef CLI_LAUNCHER_OUTPUT_H
#define CLI_LAUNCHER_OUTPUT_H

#include <stdbool.h>

#include "tutti/status.h"

typedef struct output output;

/* The descriptors that output_open makes for each writer. */
enum { OUTPUT_DESCRIPTORS_PER_WRITER = 4 };

/* Makes channels for `ranks` writers and for one more, the keeper, whose number is `ranks`. Where the
 * launcher writes to a terminal, a rank's channel is a terminal too, so that its stdio buffers by lines. */
tutti_status output_open(int ranks, output **opened);

/* Makes a writer's channels this process's standard output and error. */
bool output_attach(const output *out, int writer);

/* After a fork, each side closes the ends that it does not use. */
void output_close_readers(output *out);
void output_close_writers(output *out);

/* Copies until the keeper has gone, and then what is left in the channels. `give_up` is asked whenever a
 * signal interrupts a write that made no progress. Returns false, after a complaint, if output was lost for
 * another reason than its reader's leaving. */
bool output_relay(output *out, bool (*give_up)(void));

void output_close(output *out);

#endif
