#include "base/journal.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/error.h"
#include "base/hash.h"
#include "base/settings.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_int file = -1;

tutti_status journal_open(void)
{
    const char *path = setting_text(SETTING_JOURNAL);
    tutti_status status = TUTTI_OK;

    if (!*path)
        return TUTTI_OK;
    pthread_mutex_lock(&lock);
    if (file < 0)
        file = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (file < 0)
        status = error_from_errno("TUTTI_JOURNAL: can't open \"%s\"", path);
    pthread_mutex_unlock(&lock);
    return status;
}

bool journal_is_open(void)
{
    return atomic_load_explicit(&file, memory_order_relaxed) >= 0;
}

uint64_t journal_stream(const void *stream)
{
    return stream ? hash_mix((uint64_t)getpid(), (uintptr_t)stream) | 1 : 0;
}

/* A thread's number may be used again, as a later thread's; ours are not. An entry that can't be written
 * shows as a call that its rank never made. */
void journal_write(journal_entry *entry)
{
    static atomic_uint threads;
    static _Thread_local unsigned own;

    if (!own)
        own = ++threads;
    entry->version = JOURNAL_VERSION;
    entry->thread = (uint64_t)getpid() << 32 | (uint64_t)own << 1;
    if (lseek(file, 0, SEEK_END) <= (off_t)(JOURNAL_MOST_ENTRIES * sizeof *entry))
        (void)!write(file, entry, sizeof *entry);
}

void journal_wait(const void *waiter, const void *awaited)
{
    if (journal_is_open() && awaited)
        journal_write(&(journal_entry){.stream = journal_stream(waiter), .awaited = journal_stream(awaited)});
}
