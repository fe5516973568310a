/* Longer or shorter sequences, or images and patches of another volume. `length` takes a factor and
 * `tokens` the length itself. In generation it is that of the prompt, with which the cache grows.
 */
#include "analysis/predict/plan/change.h"

static enum obstacle obstacle(const struct schedule *schedule, double factor)
{
    return batch_change.obstacle(schedule, fmax(factor, 1));
}

static void apply(struct schedule *schedule, double factor, unsigned effects)
{
    int direction = factor > 1 ? schedule->lean : -schedule->lean;

    (void)effects;
    VEC_EACH (struct tensor, tensor, &schedule->tensors) {
        int power = tensor->length_power;
        if (tensor->doubted & HAS_LENGTH_POWER)
            power = direction > 0 ? power + 1 : power;
        if ((tensor->doubted & (IS_BATCHED | IS_SCORES)) && direction < 0)
            power = (int)larger(power - 1, 0);
        tensor_scale(schedule, tensor, pow(factor, (double)smaller(power, 2)));
    }
    schedule->job.length.value = (int64_t)((double)schedule->job.length.value * factor);
}

static enum obstacle obstacle_to_tokens(const struct schedule *schedule, double tokens)
{
    return obstacle(schedule, tokens)       ? obstacle(schedule, tokens)
           : schedule->job.length.value > 0 ? OBSTACLE_NONE
                                            : OBSTACLE_NO_LENGTH;
}

static void apply_tokens(struct schedule *schedule, double tokens, unsigned effects)
{
    apply(schedule, tokens / fmax((double)schedule->job.length.value, 1), effects);
}

const struct change length_change = {"length",
                                     {{NULL, true, 20, 1}},
                                     {.least = 0.001, .most = 1000, .usual = 0.5},
                                     .obstacle = obstacle,
                                     .apply = apply};

const struct change tokens_change = {"tokens",
                                     {{NULL, true, 20, 1}},
                                     {.least = 1, .most = 1 << 24, .is_whole = true},
                                     .obstacle = obstacle_to_tokens,
                                     .apply = apply_tokens};
