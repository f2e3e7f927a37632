#include "transport/hub_protocol.h"

#include <errno.h>
#include <poll.h>
#include <string.h>

#include "base/settings.h"

enum { SEND_MILLISECONDS = 10000, SILENCE_SECONDS = 10 };

digest hub_prove(const invitation *to, proof_side side, const hub_banner *banner, const hub_hello *hello)
{
    unsigned char claim[1 + sizeof *banner + offsetof(hub_hello, proof)] = {(unsigned char)side};

    memcpy(claim + 1, banner, sizeof *banner);
    memcpy(claim + 1 + sizeof *banner, hello, offsetof(hub_hello, proof));
    return hmac(to->key, sizeof to->key, claim, sizeof claim);
}

bool hub_send(int connection, const void *bytes, size_t count, int flags)
{
    struct pollfd writable = {.fd = connection, .events = POLLOUT};

    for (size_t done = 0; done < count;) {
        ssize_t sent = send(connection, (const char *)bytes + done, count - done, flags | MSG_NOSIGNAL);
        if (sent >= 0)
            done += (size_t)sent;
        else if ((errno != EAGAIN && errno != EINTR) || poll(&writable, 1, SEND_MILLISECONDS) == 0)
            return false;
    }
    return true;
}

bool hub_send_frame(int connection, frame_kind kind, const void *payload, size_t bytes)
{
    frame_header header = {kind, (uint32_t)bytes};

    return hub_send(connection, &header, sizeof header, bytes ? MSG_MORE : 0) &&
           hub_send(connection, payload, bytes, 0);
}

void hub_read_failure(const void *payload, size_t bytes, saved_error *failure)
{
    *failure = (saved_error){0};
    memcpy(failure, payload, size_min(bytes, sizeof *failure));
    failure->text[sizeof failure->text - 1] = '\0';
    if (!failure->status)
        failure->status = TUTTI_ERR_SYSTEM;
}

double hub_silence_limit(void)
{
    double seconds;

    return setting_seconds(SETTING_HOST_TIMEOUT, &seconds) ? SILENCE_SECONDS : seconds;
}

void hub_name_guest(const hub_guest *who, text *out)
{
    text_add(out, "rank %d (%.*s, pid %d)", who->rank, (int)sizeof who->host, who->host, who->pid);
}
