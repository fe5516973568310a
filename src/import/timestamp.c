#include "import/timestamp.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "base/parse.h"
const struct written_time written_time_absent = {
    TIME_ABSENT, {STAMP_NONE, NO_VALUE, NO_VALUE, NO_VALUE}, NO_VALUE};

/* The parts read so far, and the text that is left. Parts of a date are 0 until read. */
struct parts {
    const char *next;
    int year, month, day;
    bool year_last; /* `month` and `day` may be the other way round */
    int64_t of_day_ns, resolution_ns, zone_s;
};

static size_t digits_at(const char *text)
{
    size_t count = 0;

    while (isdigit((unsigned char)text[count]))
        count++;
    return count;
}

static size_t letters_at(const char *text)
{
    size_t count = 0;

    while (isalpha((unsigned char)text[count]))
        count++;
    return count;
}

static void skip(struct parts *parts, const char *characters)
{
    while (*parts->next && strchr(characters, *parts->next))
        parts->next++;
}

static bool take_char(struct parts *parts, char wanted)
{
    return *parts->next == wanted && parts->next++;
}

/* Takes up to `most` digits; -1 if there are fewer than `least`. */
static int take_number(struct parts *parts, size_t least, size_t most)
{
    size_t count = digits_at(parts->next);
    int value = 0;

    if (count < least)
        return -1;
    for (size_t i = 0; i < count && i < most; i++)
        value = value * 10 + (*parts->next++ - '0');
    return value;
}

/* The position, from 1, of a word among three-letter names; 0 if it is none of them. */
static int take_name(struct parts *parts, const char *names)
{
    size_t length = letters_at(parts->next);

    for (size_t i = 0; length >= 3 && length <= 9 && names[i]; i += 3) {
        if (strncasecmp(parts->next, names + i, 3) == 0) {
            parts->next += length;
            skip(parts, " ,.-/");
            return (int)i / 3 + 1;
        }
    }
    return 0;
}

static int take_month(struct parts *parts)
{
    return take_name(parts, "janfebmaraprmayjunjulaugsepoctnovdec");
}

/* Takes nothing where the time comes before the year, as in ctime(3). */
static void take_year(struct parts *parts)
{
    size_t count = digits_at(parts->next);

    if ((count == 2 || count == 4) && parts->next[count] != ':')
        parts->year = take_number(parts, count, count) + (count == 2 ? 2000 : 0);
}

static bool take_date(struct parts *parts)
{
    take_name(parts, "montuewedthufrisatsun");
    if ((parts->month = take_month(parts))) {
        parts->day = take_number(parts, 1, 2);
        skip(parts, " ,");
        take_year(parts);
        return parts->day > 0;
    }
    size_t count = digits_at(parts->next);
    if (count == 4 || count == 8 || count == 14) {
        parts->year = take_number(parts, 4, 4);
        skip(parts, "-/._");
        if (!(parts->month = take_month(parts)))
            parts->month = take_number(parts, 1, 2);
        skip(parts, "-/._");
        parts->day = take_number(parts, 1, 2);
        return parts->month > 0 && parts->day > 0;
    }
    if (count != 1 && count != 2)
        return false;
    parts->day = take_number(parts, 1, 2);
    char mark = *parts->next;
    skip(parts, " -/.");
    if (!(parts->month = take_month(parts))) {
        parts->month = take_number(parts, 1, 2);
        parts->year_last = mark != '.'; /* those who write dots put the day first */
        if (mark == ' ' || !mark || !take_char(parts, mark))
            return false;
    }
    take_year(parts);
    return parts->month > 0;
}

/* The digits after a decimal mark, in nanoseconds of a second. Refines `*resolution_ns`. */
static int64_t take_fraction(struct parts *parts, int64_t *resolution_ns)
{
    int64_t ns = 0;

    if ((*parts->next != '.' && *parts->next != ',') || !digits_at(parts->next + 1))
        return 0;
    for (parts->next++; isdigit((unsigned char)*parts->next); parts->next++) {
        if (*resolution_ns >= 10) {
            *resolution_ns /= 10;
            ns += (*parts->next - '0') * *resolution_ns;
        }
    }
    return ns;
}

static int take_half_day(struct parts *parts, int hour)
{
    const char *word = parts->next + strspn(parts->next, " ");
    bool after_noon = strncasecmp(word, "pm", 2) == 0;

    if (letters_at(word) != 2 || (!after_noon && strncasecmp(word, "am", 2) != 0))
        return hour;
    parts->next = word + 2;
    return hour % 12 + (after_noon ? 12 : 0);
}

static bool take_time(struct parts *parts)
{
    bool packed = parts->day && digits_at(parts->next) == 6;
    int hour = take_number(parts, 1, 2), second = 0;
    char mark = *parts->next;
    int64_t fraction_ns = 0;

    if (hour < 0 || !(packed || take_char(parts, ':') || (parts->day && take_char(parts, '-'))))
        return false;
    int minute = take_number(parts, 2, 2);
    parts->resolution_ns = 60 * SECOND_NS;
    if (packed || take_char(parts, mark)) {
        second = take_number(parts, 2, 2);
        parts->resolution_ns = SECOND_NS;
        fraction_ns = take_fraction(parts, &parts->resolution_ns);
    }
    hour = take_half_day(parts, hour);
    parts->of_day_ns = ((hour * 60 + minute) * 60 + second) * SECOND_NS + fraction_ns;
    return hour < 24 && minute >= 0 && minute < 60 && second >= 0 && second <= 60;
}

/* Of the zones' names only UTC's are unambiguous (there are three CSTs): the rest stay local. */
static void take_zone(struct parts *parts)
{
    skip(parts, " ");
    size_t length = strspn(parts->next, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    if ((length == 1 && *parts->next == 'Z') ||
        (length == 3 && (!strncmp(parts->next, "UTC", 3) || !strncmp(parts->next, "GMT", 3))))
        parts->zone_s = 0;
    if (length <= 5)
        parts->next += length;
    if ((*parts->next == '+' || *parts->next == '-') && digits_at(parts->next + 1)) {
        int64_t offset_s;
        parts->next = zone_take(parts->next, &offset_s);
        parts->zone_s = known(offset_s) ? offset_s : parts->zone_s;
    }
    skip(parts, " ");
}

static int64_t instant_ns(const struct parts *parts, int month, int day)
{
    struct tm date = {.tm_year = parts->year - 1900, .tm_mon = month - 1, .tm_mday = day};

    if (parts->year < 1970 || parts->year > 2200 || month < 1 || month > 12)
        return NO_VALUE;
    int64_t seconds = timegm(&date) - (known(parts->zone_s) ? parts->zone_s : 0);
    return date.tm_mday == day ? seconds * SECOND_NS + parts->of_day_ns : NO_VALUE;
}

static struct written_time take_date_and_time(struct parts *parts)
{
    struct written_time time = {TIME_UNREADABLE, stamp_missing, NO_VALUE};
    size_t count = digits_at(parts->next);

    if (!(count && count <= 2 && parts->next[count] == ':') && !take_date(parts))
        return time;
    skip(parts, " ,Tt_-:");
    if (!take_time(parts))
        return time;
    take_zone(parts);
    if (parts->day && !parts->year)
        take_year(parts);
    if (!parts->year) {
        time.stamp =
            (struct stamp){STAMP_RELATIVE, parts->of_day_ns, parts->resolution_ns, NO_VALUE};
        time.form = TIME_OF_DAY;
        return time;
    }
    struct stamp stamp = {known(parts->zone_s) ? STAMP_EPOCH : STAMP_LOCAL,
                          instant_ns(parts, parts->month, parts->day), parts->resolution_ns,
                          parts->zone_s};
    if (parts->year_last) {
        time.day_first_ns = stamp.ns;
        stamp.ns = instant_ns(parts, parts->day, parts->month);
    }
    if (known(stamp.ns) || known(time.day_first_ns)) {
        time.form = parts->year_last ? TIME_YEAR_LAST : TIME_DATED;
        time.stamp = stamp;
    }
    return time;
}

/* A bare number. Its size tells the epoch's seconds, ms, us and ns from a count of seconds since
 * the start, and its many decimals a spreadsheet's days since 1899. */
static struct written_time take_count(struct parts *parts)
{
    enum { SHEET_EPOCH_DAY = 25569, SHEET_DAY_2000 = 36526, SHEET_DAY_2100 = 73051 };
    size_t count = digits_at(parts->next);
    int64_t whole = 0, unit_ns = SECOND_NS, resolution_ns = SECOND_NS;

    if (!count || count > 19 || (count >= 10 && (count % 3 != 1 || *parts->next > '4')))
        return (struct written_time){TIME_UNREADABLE, stamp_missing, NO_VALUE};
    for (size_t i = 0; i < count; i++)
        whole = whole * 10 + (*parts->next++ - '0');
    for (size_t i = 10; i < count; i++)
        unit_ns /= 10;
    int64_t fraction_ns = take_fraction(parts, &resolution_ns), scale = SECOND_NS / unit_ns;
    struct stamp stamp = {count >= 10 ? STAMP_EPOCH : STAMP_RELATIVE,
                          whole * unit_ns + fraction_ns / scale, larger(resolution_ns / scale, 1),
                          NO_VALUE};
    if (whole >= SHEET_DAY_2000 && whole < SHEET_DAY_2100 && resolution_ns <= SECOND_NS / 100000)
        stamp = (struct stamp){STAMP_LOCAL,
                               (whole - SHEET_EPOCH_DAY) * DAY_NS +
                                   (fraction_ns * 86400 + MILLISECOND_NS / 2) / MILLISECOND_NS *
                                       MILLISECOND_NS,
                               larger(resolution_ns * 86400, MILLISECOND_NS), NO_VALUE};
    return (struct written_time){stamp.clock == STAMP_RELATIVE ? TIME_ELAPSED : TIME_DATED, stamp,
                                 NO_VALUE};
}

struct written_time timestamp_parse(const char *text)
{
    struct parts parts = {.next = text, .zone_s = NO_VALUE};
    struct written_time time = take_count(&parts);

    if (time.form == TIME_UNREADABLE || *parts.next) {
        parts.next = text;
        time = take_date_and_time(&parts);
    }
    return *parts.next ? (struct written_time){TIME_UNREADABLE, stamp_missing, NO_VALUE} : time;
}

struct stamp timestamp_dated(const char *text)
{
    struct written_time time = timestamp_parse(text);

    return time.form == TIME_DATED ? time.stamp : stamp_missing;
}

struct stamp timestamp_leading(const char *line)
{
    struct parts parts = {.next = line + strspn(line, " ["), .zone_s = NO_VALUE};
    struct written_time time = take_date_and_time(&parts);

    return time.form == TIME_DATED ? time.stamp : stamp_missing;
}
