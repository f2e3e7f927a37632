/* Where among this process's ancestors some variables were set. */
#ifndef TRANSPORT_LAUNCHER_ANCESTRY_H
#define TRANSPORT_LAUNCHER_ANCESTRY_H

enum { ANCESTRY_NAME_BYTES = 16 };

/* Counts the processes, from this one upwards, that started with the present values of all the
 * null-terminated `variables`. `setter` gets the name of the first that did not, or that can't be asked. */
int ancestry_trace(const char *const *variables, char setter[ANCESTRY_NAME_BYTES]);

#endif
