#include "source.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/library.h"

#define ZLIB_FUNCTIONS(X)                            \
    X(open, gzdopen, void *, (int, const char *))    \
    X(read, gzread, int, (void *, void *, unsigned)) \
    X(error, gzerror, const char *, (void *, int *)) \
    X(close, gzclose, int, (void *))

static struct {
    ZLIB_FUNCTIONS(LIBRARY_MEMBER)
} zlib;

static const char *const zlib_symbols[] = {ZLIB_FUNCTIONS(LIBRARY_SYMBOL)};
static library zlib_library = LIBRARY("zlib", "unpack the file with gunzip", zlib_symbols, &zlib);

enum { GZIP_FIRST_BYTE = 0x1f, ZLIB_INPUT_ENDED = -5 };

static ssize_t unpack(void *cookie, char *to, size_t bytes)
{
    source *from = cookie;
    int got = zlib.read(from->gzip, to, (unsigned)size_min(bytes, INT_MAX)), failure;

    if (got > 0)
        return got;
    zlib.error(from->gzip, &failure);
    if (failure)
        from->damage = failure == ZLIB_INPUT_ENDED ? "truncated" : "damaged";
    return failure ? -1 : 0;
}

static tutti_status open_gzip(source *from)
{
    if (from->bytes == UNKNOWN_BYTES)
        return error_set(TUTTI_ERR_ARGUMENT, "%.900s seems to be packed by gzip; pipe it through gunzip",
                         from->name);
    if (library_load(&zlib_library, (const char *const[]){"libz.so.1", NULL}))
        return error_set(TUTTI_ERR_UNSUPPORTED, "%.900s is packed by gzip: %s", from->name,
                         tutti_last_error());
    int fd = dup(fileno(from->in));
    fclose(from->in);
    from->in = NULL;
    from->bytes = UNKNOWN_BYTES;
    if (fd >= 0 && lseek(fd, 0, SEEK_SET) == 0 && (from->gzip = zlib.open(fd, "rb")))
        from->in = fopencookie(from, "r", (cookie_io_functions_t){.read = unpack});
    tutti_status status = from->in ? TUTTI_OK : error_from_errno("can't unpack %.900s", from->name);
    if (fd >= 0 && !from->gzip)
        close(fd);
    return status;
}

tutti_status source_open(const char *path, source *opened)
{
    bool standard = !strcmp(path, "-");
    struct stat file;

    *opened =
        (source){.name = standard ? "standard input" : path, .in = standard ? stdin : fopen(path, "re")};
    if (!opened->in || fstat(fileno(opened->in), &file) != 0)
        return error_set(TUTTI_ERR_ARGUMENT, "can't open %.900s: %s", opened->name, strerror(errno));
    opened->bytes = S_ISREG(file.st_mode) ? (uint64_t)file.st_size : UNKNOWN_BYTES;
    return source_peek(opened) == GZIP_FIRST_BYTE ? open_gzip(opened) : source_check(opened);
}

void source_close(source *from)
{
    if (from->in)
        fclose(from->in);
    if (from->gzip)
        zlib.close(from->gzip);
    from->in = from->gzip = NULL;
}

int source_peek(source *from)
{
    return ungetc(getc(from->in), from->in);
}

uint64_t source_left(const source *from)
{
    off_t at = from->bytes == UNKNOWN_BYTES ? -1 : ftello(from->in);

    return at < 0 || (uint64_t)at > from->bytes ? UNKNOWN_BYTES : from->bytes - (uint64_t)at;
}

tutti_status source_check(const source *from)
{
    if (from->damage)
        return error_set(TUTTI_ERR_ARGUMENT, "%.900s: the gzip file is %s", from->name, from->damage);
    if (ferror(from->in))
        return error_set(TUTTI_ERR_ARGUMENT, "can't read %.900s: %s", from->name, strerror(errno));
    return TUTTI_OK;
}
