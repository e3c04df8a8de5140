/* Steps that make one fixed change of colour, with probability p. */
#include "transform/args.h"
#include "transform/color.h"

struct tone {
    double probability, amount;
    /* Exactly one of these is set. */
    void (*plan)(struct geometry *geometry);
    void (*plan_amount)(struct geometry *geometry, double amount);
};

static int parse_tone(void *params, struct tone defaults, const json_t *step,
                      const struct chain_state *state, struct error *error)
{
    struct tone *tone = params;
    *tone = defaults;
    if (arg_probability(step, &tone->probability, error) < 0)
        return error->code;
    return require_plain_levels(state, error);
}

static int require_amount(const json_t *step, const char *key, double most, double *amount,
                          struct error *error)
{
    if (!arg_get(step, key))
        return arg_refuse(step, key, "a number", error);
    return arg_number(step, key, (struct range){0, most}, amount, error);
}

static int parse_solarize(void *params, const json_t *step, struct chain_state *state,
                          struct error *error)
{
    struct tone tone = {0.5, .plan_amount = plan_solarize};
    bool is_float = state->dtype != DTYPE_UINT8;
    if (require_amount(step, "threshold", is_float ? 1 : 1e6, &tone.amount, error) < 0)
        return error->code;
    /* A threshold such as 0.2 means level 51, though neither is exact in floats. */
    if (is_float)
        tone.amount = tone.amount * 255 - 1e-5;
    return parse_tone(params, tone, step, state, error);
}

static void plan_bits(struct geometry *geometry, double bits)
{
    plan_posterize(geometry, (uint32_t)bits);
}

static int parse_posterize(void *params, const json_t *step, struct chain_state *state,
                           struct error *error)
{
    uint32_t bits;
    if (!arg_pixels(step, "bits", 0, &bits, 1) || bits > 8)
        return arg_refuse(step, "bits", "an integer from 0 to 8", error);
    return parse_tone(params, (struct tone){0.5, bits, .plan_amount = plan_bits}, step, state,
                      error);
}

static int parse_sharpness(void *params, const json_t *step, struct chain_state *state,
                           struct error *error)
{
    struct tone tone = {0.5, .plan_amount = plan_sharpness};
    if (require_amount(step, "sharpness_factor", 1e6, &tone.amount, error) < 0)
        return error->code;
    return parse_tone(params, tone, step, state, error);
}

static int parse_grayscale(void *params, const json_t *step, struct chain_state *state,
                           struct error *error)
{
    return parse_tone(params, (struct tone){0.1, .plan = plan_grayscale}, step, state, error);
}

static int parse_invert(void *params, const json_t *step, struct chain_state *state,
                        struct error *error)
{
    return parse_tone(params, (struct tone){0.5, .plan = plan_invert}, step, state, error);
}

static int parse_autocontrast(void *params, const json_t *step, struct chain_state *state,
                              struct error *error)
{
    return parse_tone(params, (struct tone){0.5, .plan = plan_autocontrast}, step, state, error);
}

static int parse_equalize(void *params, const json_t *step, struct chain_state *state,
                          struct error *error)
{
    return parse_tone(params, (struct tone){0.5, .plan = plan_equalize}, step, state, error);
}

static int plan(const void *params, struct draws *draws, struct geometry *geometry,
                struct error *error)
{
    (void)error;
    const struct tone *tone = params;
    if (draw_unit(draws) >= tone->probability)
        return 0;
    if (tone->plan)
        tone->plan(geometry);
    else
        tone->plan_amount(geometry, tone->amount);
    return 0;
}

#define TONE_OP(op_name, parse_function, ...) \
    {.name = (op_name),                       \
     .keys = OP_KEYS(__VA_ARGS__),            \
     .is_random = true,                       \
     .params_size = sizeof(struct tone),      \
     .parse = (parse_function),               \
     .plan = plan}

const struct op random_solarize_op = TONE_OP("RandomSolarize", parse_solarize, "threshold", "p");
const struct op random_posterize_op = TONE_OP("RandomPosterize", parse_posterize, "bits", "p");
const struct op random_adjust_sharpness_op =
    TONE_OP("RandomAdjustSharpness", parse_sharpness, "sharpness_factor", "p");
const struct op random_grayscale_op = TONE_OP("RandomGrayscale", parse_grayscale, "p");
const struct op random_invert_op = TONE_OP("RandomInvert", parse_invert, "p");
const struct op random_autocontrast_op = TONE_OP("RandomAutocontrast", parse_autocontrast, "p");
const struct op random_equalize_op = TONE_OP("RandomEqualize", parse_equalize, "p");
