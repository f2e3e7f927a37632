/* The signals of guarded pages. All others go where they would have gone without Tutti. */
#ifndef DSM_TRAP_H
#define DSM_TRAP_H

#include <stdbool.h>

#include "tutti/status.h"

typedef enum {
    TRAP_SERVED,
    TRAP_FOREIGN, /* the program's own fault */
    TRAP_FAILED   /* the thread's error text says why */
} trap_result;

typedef struct {
    char *address;
    void *owner; /* of its range in the registry */
    bool writes;
    int signal;
    unsigned long thread; /* the pthread_t that faulted */
    void *notes;          /* that thread's TRAP_NOTE_BYTES, which start as zeros */
} trap;

enum { TRAP_NOTE_BYTES = 256 };

/* Takes SIGSEGV or SIGBUS, or takes it back from a handler that the program has installed since. A process
 * has one `serve`, which runs on an ordinary stack. */
tutti_status trap_install(int signal, trap_result (*serve)(const trap *fault));

#endif
