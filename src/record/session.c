#include "record/session.h"

#include <unistd.h>

#include "base/text.h"

void session_tell(const struct session *session, const char *format, ...)
{
    struct text message = {0}, clean = {0};
    va_list arguments;

    va_start(arguments, format);
    text_vprintf(&message, format, arguments);
    va_end(arguments);
    text_append_clean(&clean, text_string(&message), false);
    session->options->tell(text_string(&clean));
    text_release(&message);
    text_release(&clean);
}

const char *session_path(struct session *session, const char *kind, const char *ending)
{
    return arena_printf(&session->arena, "%s/%s-%s-%d.%s", session->folder, kind,
                        session->host.text, (int)getpid(), ending);
}
