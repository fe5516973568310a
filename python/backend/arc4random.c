/* Debian's expat salts its hash tables with arc4random_buf, which glibc has only from 2.36. The
 * wheel runs on 2.28, so it brings its own. */
#include <errno.h>
#include <stdlib.h>
#include <sys/random.h>

void arc4random_buf(void *buf, size_t size);

void arc4random_buf(void *buf, size_t size)
{
    /* Requests of up to 256 bytes are served whole or not at all. */
    while (getrandom(buf, size, 0) < 0)
        if (errno != EINTR)
            abort();
}
