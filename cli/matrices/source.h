/* The bytes of a file or a pipe, unpacked if gzip packed them. */
#ifndef CLI_MATRICES_SOURCE_H
#define CLI_MATRICES_SOURCE_H

#include <stdint.h>
#include <stdio.h>

#include "base/error.h"

#define UNKNOWN_BYTES UINT64_MAX

/* It must not move while it is open. */
typedef struct {
    const char *name;
    FILE *in;
    uint64_t bytes; /* of a plain file, else UNKNOWN_BYTES */
    void *gzip;
    const char *damage; /* why unpacking failed */
} source;

/* "-" is standard input. A source is to be closed even if this fails. */
tutti_status source_open(const char *path, source *opened);
void source_close(source *from);

/* The next byte, which stays unread, or EOF. */
int source_peek(source *from);

/* How many bytes are still to be read, or UNKNOWN_BYTES. */
uint64_t source_left(const source *from);

/* After a short read: fails unless that was the file's end. */
tutti_status source_check(const source *from);

#endif
