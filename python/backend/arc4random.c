/* Debian's expat salts its hash tables with arc4random_buf, which glibc has only from 2.36. The
 * wheel runs on 2.28, so it brings its own. */
#include <errno.h>
#include <stdlib.h>
#include <sys/random.h>

void arc4random_buf(void *buffer, size_t length);

void arc4random_buf(void *buffer, size_t length)
{
    /* Requests of up to 256 bytes are served whole or not at all. */
    while (getrandom(buffer, length, 0) < 0)
        if (errno != EINTR)
            abort();
}
