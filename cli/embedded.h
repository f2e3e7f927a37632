/* The command's data files, which are built into it so that it runs from anywhere. */
#ifndef CLI_EMBEDDED_H
#define CLI_EMBEDDED_H

typedef struct {
    const char *path; /* under cli/ */
    const char *text;
} embedded_file;

/* Ends with a null path. */
extern const embedded_file embedded_files[];

/* Null if there is no such file. */
const char *embedded_text(const char *path);

#endif
