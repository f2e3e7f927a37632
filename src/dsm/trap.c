#include "dsm/trap.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <ucontext.h>
#include <unistd.h>

#include "base/error.h"
#include "base/interrupt.h"
#include "base/registry.h"
#include "base/thread.h"
#include "base/util.h"

enum { MOST_EARLIER = 8 };

/* The handlers that ours replaced, the latest last. One of them may pass a signal back to ours, which it had
 * replaced in turn; that signal then goes to the one before. */
typedef struct {
    struct sigaction earlier[MOST_EARLIER];
    atomic_uint count;
} handler_chain;

/* A signal stack is too small for the network, so faults that arrive on one are served by another thread. */
static struct {
    pthread_mutex_t turn;
    _Atomic uint32_t asked, answered;
    const trap *fault;
    trap_result result;
    pid_t process; /* in which the thread runs */
} deputy;

static handler_chain chains[2];
static trap_result (*_Atomic server)(const trap *fault);
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static _Thread_local struct {
    uint64_t notes[TRAP_NOTE_BYTES / sizeof(uint64_t)];
    const siginfo_t *passing_info;
    uintptr_t passing_frame; /* of the call that is passing a signal on, or that jumped out of doing so */
    unsigned passing_depth;
} own;

static trap_result serve_aloud(const trap *fault)
{
    char line[ERROR_TEXT_BYTES + 128];

    interrupt_defer();
    trap_result result = server(fault);
    interrupt_allow();
    if (result != TRAP_FAILED)
        return result;
    int length =
        snprintf(line, sizeof line, "tutti: a %s shared memory at %p can't be served: %s\n",
                 fault->writes ? "store to" : "load from", (void *)fault->address, tutti_last_error());
    while (write(STDERR_FILENO, line, (size_t)length) < 0 && errno == EINTR)
        continue;
    return result;
}

static void *run_deputy(void *unused)
{
    for (uint32_t done = 0;; done++) {
        while (deputy.asked == done)
            futex_sleep(&deputy.asked, done, INFINITY);
        deputy.result = serve_aloud(deputy.fault);
        deputy.answered++;
        futex_wake_all(&deputy.answered);
    }
    return unused;
}

static tutti_status start_deputy(void)
{
    pthread_t thread;

    if (deputy.process == getpid())
        return TUTTI_OK;
    pthread_mutex_init(&deputy.turn, NULL);
    deputy.asked = deputy.answered = 0;
    TRY(thread_start("tutti-faults", run_deputy, NULL, &thread));
    pthread_detach(thread);
    deputy.process = getpid();
    return TUTTI_OK;
}

static trap_result serve_anywhere(const trap *fault)
{
    stack_t stack;

    if (fault->signal != SIGSEGV || !deputy.process || sigaltstack(NULL, &stack) ||
        !(stack.ss_flags & SS_ONSTACK))
        return serve_aloud(fault);
    if (deputy.process != getpid())
        return TRAP_FOREIGN;
    pthread_mutex_lock(&deputy.turn);
    deputy.fault = fault;
    uint32_t before = deputy.asked++;
    futex_wake_all(&deputy.asked);
    while (deputy.answered == before)
        futex_sleep(&deputy.answered, before, INFINITY);
    trap_result result = deputy.result;
    pthread_mutex_unlock(&deputy.turn);
    return result;
}

static void die_of(int signal, const siginfo_t *info)
{
    sigaction(signal, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    /* A real fault happens again on return, and so shows in a core dump as what it was. */
    if (info->si_code <= 0 || info->si_errno == EIO)
        raise(signal);
}

static void call_handler(struct sigaction *handler, int signal, siginfo_t *info, void *context)
{
    struct sigaction once = *handler;
    sigset_t blocked = once.sa_mask;

    if ((unsigned)once.sa_flags & SA_RESETHAND)
        *handler = (struct sigaction){.sa_handler = SIG_DFL};
    if (!(once.sa_flags & SA_NODEFER))
        sigaddset(&blocked, signal);
    pthread_sigmask(SIG_BLOCK, &blocked, NULL);
    if (once.sa_flags & SA_SIGINFO)
        once.sa_sigaction(signal, info, context);
    else
        once.sa_handler(signal);
}

/* A handler passes a signal back either by calling ours, or by restoring ours and raising it again. */
static void pass_on(int signal, siginfo_t *info, void *context)
{
    handler_chain *chain = &chains[signal == SIGBUS];
    uintptr_t frame = (uintptr_t)__builtin_frame_address(0), outer = own.passing_frame;
    bool again = frame < outer && (info->si_code <= 0 || info == own.passing_info);
    unsigned depth = again ? own.passing_depth + 1 : 0, count = chain->count;
    struct sigaction *handler = depth < count ? &chain->earlier[count - 1 - depth] : NULL;

    if (handler && handler->sa_handler == SIG_IGN && info->si_code <= 0)
        return;
    if (!handler || handler->sa_handler == SIG_DFL || handler->sa_handler == SIG_IGN) {
        die_of(signal, info);
        return;
    }
    own.passing_frame = frame;
    own.passing_depth = depth;
    own.passing_info = info;
    call_handler(handler, signal, info, context);
    own.passing_frame = again ? outer : 0;
    own.passing_depth = depth - again;
}

/* False for a jump into the page. */
static bool read_access(const ucontext_t *context, char *address, bool *writes)
{
#if defined(__x86_64__)
    enum { WRITE = 1 << 1, INSTRUCTION = 1 << 4 };
    greg_t cause = context->uc_mcontext.gregs[REG_ERR];

    (void)address;
    *writes = cause & WRITE;
    return !(cause & INSTRUCTION);
#else
    /* Taking a load for a store costs only time. */
    static _Thread_local char *last_address;

    *writes = address == last_address;
    last_address = address;
#if defined(__aarch64__)
    return context->uc_mcontext.pc != (uintptr_t)address;
#else
    return context != NULL;
#endif
#endif
}

/* An allocation may end within a page, but a wide load may not. */
static void *page_start(const char *address)
{
    return (void *)((uintptr_t)address & -(uintptr_t)getpagesize());
}

static void on_signal(int signal, siginfo_t *info, void *context)
{
    trap fault = {.address = info->si_addr, .signal = signal, .thread = pthread_self(), .notes = own.notes};
    int saved_errno = errno;
    address_range range;
    trap_result result = TRAP_FOREIGN;

    if (info->si_code == (signal == SIGBUS ? BUS_ADRERR : SEGV_ACCERR) &&
        registry_find(page_start(fault.address), &range) && range.kind == RANGE_GUARDED &&
        read_access(context, fault.address, &fault.writes)) {
        fault.owner = range.owner;
        result = serve_anywhere(&fault);
    }
    if (result == TRAP_FOREIGN) {
        pass_on(signal, info, context);
    } else if (result == TRAP_FAILED) {
        siginfo_t bus = {.si_signo = SIGBUS, .si_errno = EIO, .si_code = BUS_OBJERR};
        bus.si_addr = fault.address;
        pass_on(SIGBUS, &bus, context);
    }
    errno = saved_errno;
}

static bool is_ours(const struct sigaction *handler)
{
    return handler->sa_sigaction == on_signal;
}

/* Needs the lock. */
static tutti_status take_over(int signal)
{
    handler_chain *chain = &chains[signal == SIGBUS];
    /* Restarting matters for a signal that was sent; a handler of the program's may touch shared memory. */
    struct sigaction theirs,
        ours = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_NODEFER | SA_RESTART};

    if (sigaction(signal, NULL, &theirs) || is_ours(&theirs))
        return TUTTI_OK;
    /* Their handler can report a stack overflow only if ours gets to run first. */
    if (signal == SIGSEGV && (theirs.sa_flags & SA_ONSTACK)) {
        TRY(start_deputy());
        ours.sa_flags |= SA_ONSTACK;
    }
    unsigned place = chain->count == MOST_EARLIER ? MOST_EARLIER - 1 : chain->count;
    chain->earlier[place] = theirs;
    chain->count = place + 1;
    return sigaction(signal, &ours, NULL) ? error_from_errno("can't handle signal %d", signal) : TUTTI_OK;
}

tutti_status trap_install(int signal, trap_result (*serve)(const trap *fault))
{
    pthread_mutex_lock(&lock);
    server = serve;
    /* A fault that can't be served is a SIGBUS, whichever signal it came as. */
    tutti_status status = take_over(SIGBUS);
    if (!status && signal != SIGBUS)
        status = take_over(signal);
    pthread_mutex_unlock(&lock);
    return status;
}
