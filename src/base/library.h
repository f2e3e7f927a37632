/* Vendor libraries, loaded at run time. One list names the functions to load:
 *
 *     #define ZLIB_FUNCTIONS(X) X(version, zlibVersion, const char *, (void))
 *
 *     static struct { ZLIB_FUNCTIONS(LIBRARY_MEMBER) } zlib;
 *     static const char *const symbols[] = {ZLIB_FUNCTIONS(LIBRARY_SYMBOL)};
 *     static library zlib_library = LIBRARY("zlib", "install zlib1g", symbols, &zlib);
 *
 *     TRY(library_load(&zlib_library, (const char *const[]){"libz.so.1", "$ZLIB_HOME/libz.so", NULL}));
 *     puts(zlib.version());
 */
#ifndef BASE_LIBRARY_H
#define BASE_LIBRARY_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/error.h"
#include "base/util.h"

/* NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments are parts of a declaration. */
#define LIBRARY_MEMBER(member, symbol, result, parameters) result(*member) parameters;
#define LIBRARY_SYMBOL(member, symbol, result, parameters) #symbol,

typedef struct {
    const char *title, *advice; /* for the error: what it is, and how to get it */
    const char *const *symbols;
    size_t symbol_count;
    void *functions;        /* a struct of one function pointer for each symbol, in their order */
    const char *own_marker; /* optional: a symbol that only Tutti's own stand-in for the library has */
    pthread_mutex_t lock;
    atomic_bool tried;
    char file[256]; /* the one that was loaded */
    saved_error absence;
} library;

#define LIBRARY(title_text, advice_text, symbol_array, function_struct)             \
    {                                                                               \
        .title = (title_text), .advice = (advice_text), .symbols = (symbol_array),  \
        .symbol_count = ARRAY_LENGTH(symbol_array), .functions = (function_struct), \
        .lock = PTHREAD_MUTEX_INITIALIZER                                           \
    }

/* Loads, for the life of the process, the first of the null-terminated `files` that has every function.
 * A file may start with $NAME, an environment variable, and is passed over where that is unset or empty.
 * Only the first call searches: later ones, from any thread, repeat its outcome at the cost of a load.
 * An absent library is TUTTI_ERR_UNSUPPORTED, with the reason. */
tutti_status library_load(library *vendor, const char *const *files);

#endif
