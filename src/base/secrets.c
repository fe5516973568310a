#include "base/secrets.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
#define DIGITS "0123456789"
#define NAME_CHARACTERS LETTERS DIGITS "_-."
#define SPACES " \t\n"
#define MASK "***"

enum { MAX_NAME_BYTES = 64, MIN_TOKEN_BYTES = 16, MAX_SETTING_DIGITS = 5 };

enum sign {
    NO_SECRET,      /* a name ends so, and its value is a setting */
    SECRET,         /* a name ends so, and its value is a secret */
    PERHAPS_SECRET, /* likewise, unless the value is a plain word or a small number */
    SECRET_WITHIN,  /* a name has this anywhere, and its value is a secret */
    TOKEN,          /* a token begins so, and goes on with letters and digits */
    DASHED_TOKEN,   /* likewise with dashes and dots, and with a digit or a capital among them */
};

/* A name is compared by its letters alone, in lower case, and its first match counts. */
static const struct {
    enum sign sign;
    const char *words;
} signs[] = {
    {NO_SECRET, "bostoken eostoken padtoken unktoken septoken clstoken masktoken starttoken "
                "endtoken stoptoken specialtoken imagetoken maxtoken newtoken numtoken pertoken "
                "file path dir"},
    {SECRET, "token apikey apikeys accesskey privatekey accountkey wandbkey auth authorization "
             "cookie pwd dsn connectionstring webhook webhookurl"},
    {SECRET_WITHIN, "secret password passwd passphrase credential"},
    {PERHAPS_SECRET, "key pass pw pat sig signature login"},
    {TOKEN, "hf_ api_org_ ghp_ gho_ ghu_ ghs_ ghr_ AKIA ASIA gsk_ r8_"},
    {DASHED_TOKEN, "sk- github_pat_ glpat- xoxb- xoxp- xapp- AIza ya29. eyJ wandb_v1_ nvapi- "
                   "pypi-AgE"},
};

static const char *next_word(const char *word, size_t length)
{
    return word + length + (word[length] == ' ');
}

/* NO_SECRET, SECRET or PERHAPS_SECRET. */
static enum sign sign_of_name(const char *name, size_t length)
{
    char letters[MAX_NAME_BYTES];
    size_t count = 0;

    for (size_t i = length > sizeof letters ? length - sizeof letters : 0; i < length; i++)
        if (isalpha((unsigned char)name[i]))
            letters[count++] = (char)tolower((unsigned char)name[i]);
    for (size_t row = 0; signs[row].sign < TOKEN; row++) {
        enum sign sign = signs[row].sign;
        size_t size;
        for (const char *word = signs[row].words; (size = strcspn(word, " "));
             word = next_word(word, size)) {
            if (sign == SECRET_WITHIN && memmem(letters, count, word, size))
                return SECRET;
            if (size <= count && memcmp(letters + count - size, word, size) == 0)
                return sign;
        }
    }
    return NO_SECRET;
}

/* The length of the token that the text begins with; else 0. */
static size_t token_length(const char *text)
{
    for (size_t row = 0; row < sizeof signs / sizeof *signs; row++) {
        bool is_dashed = signs[row].sign == DASHED_TOKEN;
        size_t size;
        for (const char *word = signs[row].words;
             signs[row].sign >= TOKEN && (size = strcspn(word, " "));
             word = next_word(word, size)) {
            if (strncmp(text, word, size) != 0)
                continue;
            size_t rest = strspn(text + size, is_dashed ? NAME_CHARACTERS : LETTERS DIGITS);
            bool is_words = strspn(text + size, "abcdefghijklmnopqrstuvwxyz_-.") == rest &&
                            strspn(text + size, LETTERS) < rest;
            if (rest >= MIN_TOKEN_BYTES && !is_words)
                return size + rest;
        }
    }
    return 0;
}

static bool is_secret(enum sign sign, const char *value, size_t length)
{
    static const char *const switches[] = {"True", "False", "true", "false", "None"};

    for (size_t i = 0; i < sizeof switches / sizeof *switches; i++)
        if (length == strlen(switches[i]) && memcmp(value, switches[i], length) == 0)
            return false;
    if (sign == PERHAPS_SECRET)
        return !(strspn(value, "abcdefghijklmnopqrstuvwxyz_.,") >= length ||
                 (strspn(value, DIGITS) >= length && length <= MAX_SETTING_DIGITS));
    return sign == SECRET && length;
}

/* Whether the word may be followed by its value after a space, as in "--token X" or "login X". */
static bool takes_value(const char *word, size_t length)
{
    return *word == '-' || (length == strlen("login") && memcmp(word, "login", length) == 0);
}

/* Whether the word is an option such as the -c of `sh -c`, which a whole command follows. */
static bool takes_script(const char *word, size_t length)
{
    return length >= 2 && length <= 4 && word[0] == '-' && word[1] != '-' &&
           word[length - 1] == 'c';
}

struct scan {
    const char *at;
    char *out;
    bool is_source;
    char quote;             /* the one that is open, or 0 */
    const char *whole_word; /* the start of a word that spaces do not end; else NULL */
};

struct span {
    const char *start;
    size_t length;
};

/* Up to the closing quote. A shell writes a quote within quotes as '\''. */
static size_t quoted_length(const char *text, char quote)
{
    const char *end = text;

    while (*end && (*end != quote || strncmp(end, "'\\''", 4) == 0))
        end += *end == quote ? 4 : *end == '\\' && end[1] && quote == '"' ? 2 : 1;
    return (size_t)(end - text);
}

static bool is_quote(char character)
{
    return character == '"' || character == '\'';
}

/* The quoted value after a name, as in name="X", "name": "X", ["name"] = "X", name: str = "X" and
 * ("name", default="X"). A shell may have written each quote as \" or '\''. */
static struct span literal_after(const struct scan *scan, const char *end)
{
    bool name_is_quoted = is_quote(*end) || *end == '\\';
    const char *at = end + strspn(end, "\\\"'] ");

    if (*at != '=' && *at != ':' && !(*at == ',' && is_quote(at[-1]) && scan->is_source))
        return (struct span){0};
    at += strspn(at, "=:, ");
    if (strncmp(at, "str =", 5) == 0 || strncmp(at, "default=", 8) == 0)
        at += strcspn(at, "=") + strspn(strchr(at, '='), "= ");
    at += scan->is_source && *at && strchr("fbr", *at);
    if (strncmp(at, "'\\''", 4) == 0 || strncmp(at, "\\\"", 2) == 0) {
        at += *at == '\\' ? 2 : 4;
        return (struct span){at, strcspn(at, "\\'")};
    }
    /* A quote straight after the sign may close the text that the name stands in. */
    if (!is_quote(*at) || (*at == scan->quote && !name_is_quoted))
        return (struct span){0};
    return (struct span){at + 1, quoted_length(at + 1, *at)};
}

/* The value after the name at `scan->at`, as in name=X, --name X and "Name: X". */
static struct span value_after(const struct scan *scan, size_t length, bool is_in_query)
{
    const char *end = scan->at + length, *at = end + 1;

    if (scan->at == scan->whole_word && (*end == '=' || *end == ':')) {
        at += strspn(at, " ");
        return (struct span){at, scan->quote ? quoted_length(at, scan->quote) : strlen(at)};
    }
    struct span literal = literal_after(scan, end);
    if (literal.start || (scan->is_source && !scan->quote))
        return literal;
    if (*end == ':' && *at == ' ')
        return (struct span){at + 1, strcspn(at + 1, "\"',}\n")};
    if (*end == ' ' && takes_value(scan->at, length)) {
        at += strspn(at, " ");
        if (strncmp(at, "'\\''", 4) == 0)
            return (struct span){at + 4, strcspn(at + 4, "'")};
        if (is_quote(*at) && *at != scan->quote)
            return (struct span){at + 1, quoted_length(at + 1, *at)};
        if (strncmp(at, "--", 2) == 0)
            return (struct span){0};
    } else if (*end != '=') {
        return (struct span){0};
    }
    return (struct span){at, strcspn(at, is_in_query ? SPACES "\"'&" : SPACES "\"'")};
}

static void copy(struct scan *scan, size_t length)
{
    for (; length; length--) {
        char character = *scan->out++ = *scan->at++;
        if (is_quote(character) && (!scan->quote || scan->quote == character))
            scan->quote = (char)(scan->quote ? 0 : character);
    }
}

static void mask(struct scan *scan, struct span secret)
{
    copy(scan, (size_t)(secret.start - scan->at));
    scan->out = stpcpy(scan->out, MASK);
    scan->at += secret.length;
}

/* The credentials of the URL whose "://" is at `at`; a user's name is often a token too. */
static struct span credentials_at(const char *at)
{
    const char *start = at + strlen("://");
    const char *end = memrchr(start, '@', strcspn(start, "/\"" SPACES));

    return (struct span){start, end ? (size_t)(end - start) : 0};
}

/* Copies the name at `scan->at`, which may be a token or end in one, as "--arg.hf_..." does. */
static void copy_name(struct scan *scan, size_t length)
{
    for (const char *end = scan->at + length; scan->at < end;) {
        size_t token = token_length(scan->at);
        if (token)
            mask(scan, (struct span){scan->at, token});
        else
            copy(scan, strspn(scan->at, LETTERS DIGITS) + !isalnum((unsigned char)*scan->at));
    }
}

static void mask_text(struct scan scan)
{
    const char *start = scan.at;
    bool follows_script_option = false;

    while (*scan.at) {
        size_t length = strspn(scan.at, NAME_CHARACTERS);
        struct span secret = {0};

        if (length) {
            enum sign sign = sign_of_name(scan.at, length);
            if (sign != NO_SECRET)
                secret = value_after(&scan, length, scan.at > start && strchr("?&", scan.at[-1]));
            if (strncmp(scan.at, "Bearer ", strlen("Bearer ")) == 0)
                secret = (struct span){scan.at + length + 1,
                                       strcspn(scan.at + length + 1, SPACES "\"'")};
            else if (!secret.start || !is_secret(sign, secret.start, secret.length))
                secret.length = 0;
            follows_script_option = takes_script(scan.at, length);
            copy_name(&scan, length);
        } else {
            bool opens_word = *scan.at == '\'' && !scan.quote && !scan.is_source &&
                              scan.at > start && scan.at[-1] == ' ' && !follows_script_option;
            if (strncmp(scan.at, "://", 3) == 0)
                secret = credentials_at(scan.at);
            copy(&scan, 1);
            scan.whole_word = opens_word ? scan.at : NULL;
        }
        if (secret.length)
            mask(&scan, secret);
    }
    *scan.out = '\0';
}

void secrets_mask_word(const char *previous, const char *word, char *out)
{
    size_t length = strlen(previous);
    bool is_value = takes_value(previous, length) && strspn(previous, NAME_CHARACTERS) == length &&
                    strncmp(word, "--", 2) != 0;

    if (is_value && is_secret(sign_of_name(previous, length), word, strlen(word)))
        memcpy(out, MASK, sizeof MASK);
    else
        mask_text(
            (struct scan){word, out, .whole_word = takes_script(previous, length) ? NULL : word});
}

void secrets_mask_command(const char *command, char *out)
{
    mask_text((struct scan){command, out, .is_source = false});
}

void secrets_mask_source(const char *line, char *out)
{
    mask_text((struct scan){line, out, .is_source = true});
}
