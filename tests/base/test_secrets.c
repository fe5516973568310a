/* What is masked, and what is no secret. Tokens are put together here, so that none is real. */
#include <string.h>

#include "base/secrets.h"
#include "support.h"

#define TAIL "AbCdEfGhIjKlMnOpQrStUvWxYz0123456789"

struct example {
    const char *text, *masked; /* NULL if it stays */
};

static void check(void (*mask)(const char *, char *), const struct example *examples, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        char once[512], twice[512];
        mask(examples[i].text, once);
        assert_string_equal(once, examples[i].masked ? examples[i].masked : examples[i].text);
        mask(once, twice);
        assert_string_equal(twice, once);
    }
}

static void commands_lose_their_secrets_and_keep_their_settings(void **state)
{
    static const struct example examples[] = {
        {"train.py --hf_token=x --lr=0.1", "train.py --hf_token=*** --lr=0.1"},
        {"--api-key abc --bs 2", "--api-key *** --bs 2"},
        {"--password 'a b' -v", "--password '***' -v"},
        {"a '--password=it'\\''s b' -v", "a '--password=***' -v"},
        {"env PGPASSWORD=x HF_TOKEN_2=y AWS_SECRET_ACCESS_KEY=a/b run",
         "env PGPASSWORD=*** HF_TOKEN_2=*** AWS_SECRET_ACCESS_KEY=*** run"},
        {"sh -c 'HF_TOKEN=x python a.py'", "sh -c 'HF_TOKEN=*** python a.py'"},
        {"sh -c 'HF_TOKEN=\"x y\" python a.py'", "sh -c 'HF_TOKEN=\"***\" python a.py'"},
        {"sh -c 'a --token '\\''x y'\\'' b'", "sh -c 'a --token '\\''***'\\'' b'"},
        {"+logger.wandb.apiKey=x", "+logger.wandb.apiKey=***"},
        {"--openai_key=a1b2c3 --text_key=text", "--openai_key=*** --text_key=text"},
        {"a '{\"api_key\": \"x\", \"lr\": 1}'", "a '{\"api_key\": \"***\", \"lr\": 1}'"},
        {"curl -H 'Authorization: Basic eDp5' u", "curl -H 'Authorization: ***' u"},
        {"--header 'Bearer x.y'", "--header 'Bearer ***'"},
        {"wandb login 0a1b2c3d4e5f", "wandb login ***"},
        {"--db=postgres://me:p@ss@host/db", "--db=postgres://***@host/db"},
        {"https://host/a?sig=a%2B1&part=2", "https://host/a?sig=***&part=2"},
        {"a hf_" TAIL " --x=sk-proj-" TAIL ",b", "a *** --x=***,b"},
        {"--max_tokens=512 --tokenizer=gpt2 --max-token 9 '--eos_token=</s>'", NULL},
        {"--use_auth_token --bf16 --use_auth_token True --token_file=/a --author=me", NULL},
        {"--forward_pass=2 hf_hub_download_everything sk-learn-like-model-of-mine", NULL},
        {"hf://datasets/a/b@main --revision=0123456789abcdef0123456789abcdef01234567", NULL},
    };

    (void)state;
    check(secrets_mask_command, examples, COUNT_OF(examples));
}

static void source_lines_lose_only_what_stands_in_quotes(void **state)
{
    static const struct example examples[] = {
        {"m = load('a', token=\"x\").cuda()", "m = load('a', token=\"***\").cuda()"},
        {"os.environ['HF_TOKEN'] = 'x'; f()", "os.environ['HF_TOKEN'] = '***'; f()"},
        {"f({\"password\": f\"x\"}, 'b')", "f({\"password\": f\"***\"}, 'b')"},
        {"api_key: str = 'x'", "api_key: str = '***'"},
        {"p.add_argument('--token', default='x')", "p.add_argument('--token', default='***')"},
        {"run('WANDB_API_KEY=x a --token y')", "run('WANDB_API_KEY=*** a --token ***')"},
        {"load('https://me:x@host/w')", "load('https://***@host/w')"},
        {"login('hf_" TAIL "')", "login('***')"},
        {"load(name, password='cut sho", "load(name, password='***"},
        {"next_token = logits.argmax(-1)", NULL},
        {"f(token=token, key=keys[0], eos_token='</s>')", NULL},
        {"query, key = split(batch['key'], 'b h d')", NULL},
        {"token=os.environ['HF_TOKEN'])", NULL},
    };

    (void)state;
    check(secrets_mask_source, examples, COUNT_OF(examples));
}

static void an_argument_is_masked_whole(void **state)
{
    static const char *const examples[][3] = {
        {"--api_key", "a b'c", "***"},
        {"--api_key", "--lr", "--lr"},
        {"--token=x", "data", "data"},
        {"token", "data", "data"},
        {"", "--password=a b\"c", "--password=***"},
        {"-c", "TOKEN=x python a.py", "TOKEN=*** python a.py"},
    };
    char out[64];

    (void)state;
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        secrets_mask_word(examples[i][0], examples[i][1], out);
        assert_string_equal(out, examples[i][2]);
    }
}

static void any_text_stays_within_its_room(void **state)
{
    static const char *const parts[] = {"token", "--key", "=", ":",   " ", "'",
                                        "\"",    "\\",    "1", "://", "@", "Bearer ",
                                        "f",     "'\\''", ",", "-c",  "&", "]"};
    uint64_t seed = 1;

    (void)state;
    for (int round = 0; round < 20000; round++) {
        char text[128] = "", *end = text;
        for (int count = (int)random_below(&seed, 12); count; count--)
            end = stpcpy(end, parts[random_below(&seed, COUNT_OF(parts))]);
        char *exact = xstrdup(text), *out = xcalloc(SECRETS_ROOM(strlen(text)), 1);
        (round % 2 ? secrets_mask_source : secrets_mask_command)(exact, out);
        assert_true(strlen(out) < SECRETS_ROOM(strlen(text)));
        free(exact);
        free(out);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(commands_lose_their_secrets_and_keep_their_settings),
        cmocka_unit_test(source_lines_lose_only_what_stands_in_quotes),
        cmocka_unit_test(an_argument_is_masked_whole),
        cmocka_unit_test(any_text_stays_within_its_room),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
