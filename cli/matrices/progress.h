/* How far the stages of long work have come, on standard error. One thread calls at a time. */
#ifndef CLI_MATRICES_PROGRESS_H
#define CLI_MATRICES_PROGRESS_H

/* Both strings must outlive the stage; a null verb means none. Nothing is shown without a stage, nor in the
 * first second of work. */
void progress_begin(const char *verb, const char *object);
void progress_report(double fraction);

/* Clears a terminal's line for other text. */
void progress_end(void);

#endif
