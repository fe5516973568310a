/* libxlsxwriter writes each part to a temporary file and ignores errors there, so on a full disk it
 * zips parts that are cut short, and reports success. Reading the workbook back finds them. */
#define ZLIB_CONST
#include <expat.h>
#include <limits.h>
#include <string.h>
#include <zlib.h>

#include "render/xlsx/book.h"

/* Of a zip entry's header, and of the record that ends a zip file. */
enum { NAME_LENGTH_AT = 26, EXTRA_LENGTH_AT = 28, HEADER_BYTES = 30, END_BYTES = 22 };

/* The compressed length of the XML document at `bytes`; 0 unless it is well formed. */
static size_t read_part(const unsigned char *bytes, size_t length)
{
    z_stream stream = {.next_in = bytes, .avail_in = (uInt)smaller((int64_t)length, UINT_MAX)};
    XML_Parser parser = memory_check(XML_ParserCreate(NULL));
    unsigned char xml[1 << 16];
    int status = inflateInit2(&stream, -MAX_WBITS);

    while (status == Z_OK) {
        stream.next_out = xml;
        stream.avail_out = sizeof xml;
        status = inflate(&stream, Z_NO_FLUSH);
        if (!XML_Parse(parser, (const char *)xml, (int)(sizeof xml - stream.avail_out),
                       status != Z_OK))
            status = Z_DATA_ERROR;
    }
    inflateEnd(&stream);
    XML_ParserFree(parser);
    return status == Z_STREAM_END ? stream.total_in : 0;
}

static size_t read_length(const unsigned char *bytes)
{
    return bytes[0] | (size_t)bytes[1] << 8;
}

bool book_is_whole(const unsigned char *zip, size_t length)
{
    size_t at = 0;

    while (at + HEADER_BYTES < length && memcmp(zip + at, "PK\3\4", 4) == 0) {
        at += HEADER_BYTES + read_length(zip + at + NAME_LENGTH_AT) +
              read_length(zip + at + EXTRA_LENGTH_AT);
        size_t part = at < length ? read_part(zip + at, length - at) : 0;
        if (!part)
            return false;
        at += part;
    }
    /* The directory follows the parts, and its closing record ends the file. */
    return at && at + END_BYTES <= length && memcmp(zip + length - END_BYTES, "PK\5\6", 4) == 0;
}
