#include "common/util.h"
#include "transform/kernels/avx2.h"
#include "transform/kernels/color.h"

#define EIGHT_PIXELS ((size_t)LANES * IMAGE_CHANNELS)

static inline __m256i shuffle_halves(__m256i bytes, __m128i order)
{
    return _mm256_shuffle_epi8(bytes, _mm256_broadcastsi128_si256(order));
}

static inline __m256 channel_of(__m256i pixels, size_t channel)
{
    return _mm256_cvtepi32_ps(_mm256_shuffle_epi8(pixels, channel_order((char)channel)));
}

/* The reverse of load_pixels(). Writes exactly 24 bytes, so the next pixel stays intact. */
static inline void store_pixels(uint8_t *pixels, __m256i halves)
{
    __m256i joined = _mm256_permutevar8x32_epi32(halves, _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 6, 6));
    _mm_storeu_si128((__m128i *)pixels, _mm256_castsi256_si128(joined));
    _mm_storel_epi64((__m128i *)(pixels + 16), _mm256_extracti128_si256(joined, 1));
}

/* Clips three channels to 0..255 and stores them as eight pixels. */
static inline void store_channels(uint8_t *pixels, const __m256i *channels)
{
    __m256i bytes = _mm256_packus_epi16(_mm256_packs_epi32(channels[0], channels[1]),
                                        _mm256_packs_epi32(channels[2], channels[2]));
    store_pixels(pixels, shuffle_halves(bytes, _mm_setr_epi8(0, 4, 8, 1, 5, 9, 2, 6, 10, 3, 7, 11,
                                                             -1, -1, -1, -1)));
}

static inline __m256i blend(__m256 base, __m256 levels, __m256 factor)
{
    return _mm256_cvttps_epi32(base + factor * (levels - base));
}

static inline __m256 low_floats(__m256i words)
{
    return _mm256_cvtepi32_ps(_mm256_unpacklo_epi16(words, _mm256_setzero_si256()));
}

static inline __m256 high_floats(__m256i words)
{
    return _mm256_cvtepi32_ps(_mm256_unpackhi_epi16(words, _mm256_setzero_si256()));
}

static inline __m256i blend_words(__m256i base, __m256i levels, __m256 factor)
{
    return _mm256_packs_epi32(blend(low_floats(base), low_floats(levels), factor),
                              blend(high_floats(base), high_floats(levels), factor));
}

static inline __m256i low_words(__m256i bytes)
{
    return _mm256_unpacklo_epi8(bytes, _mm256_setzero_si256());
}

static inline __m256i high_words(__m256i bytes)
{
    return _mm256_unpackhi_epi8(bytes, _mm256_setzero_si256());
}

static void blend_with_level(uint8_t *pixels, size_t count, uint8_t base, float factor)
{
    __m256i bases = _mm256_set1_epi16(base);
    __m256 factors = _mm256_set1_ps(factor);
    for (size_t at = 0; at < count * IMAGE_CHANNELS; at += VECTOR_BYTES) {
        __m256i levels = load_vector(pixels + at);
        store_vector(pixels + at,
                     _mm256_packus_epi16(blend_words(bases, low_words(levels), factors),
                                         blend_words(bases, high_words(levels), factors)));
    }
}

static inline __m256i gray_of(__m256i pixels)
{
    /* Green's weight is too large for 16 signed bits, so each pair takes half. */
    __m256i red_green = shuffle_halves(
        pixels, _mm_setr_epi8(0, -1, 1, -1, 3, -1, 4, -1, 6, -1, 7, -1, 9, -1, 10, -1));
    __m256i blue_green = shuffle_halves(
        pixels, _mm_setr_epi8(2, -1, 1, -1, 5, -1, 4, -1, 8, -1, 7, -1, 11, -1, 10, -1));
    __m256i sums = _mm256_add_epi32(
        _mm256_madd_epi16(red_green, _mm256_set1_epi32(GRAY_GREEN / 2 << 16 | GRAY_RED)),
        _mm256_madd_epi16(blue_green, _mm256_set1_epi32(GRAY_GREEN / 2 << 16 | GRAY_BLUE)));
    return _mm256_srli_epi32(_mm256_add_epi32(sums, _mm256_set1_epi32(0x8000)), 16);
}

static void blend_with_gray(uint8_t *pixels, size_t count, float factor)
{
    for (size_t at = 0; at < count * IMAGE_CHANNELS; at += EIGHT_PIXELS) {
        __m256i eight = load_pixels(pixels + at), blended[IMAGE_CHANNELS];
        __m256 gray = _mm256_cvtepi32_ps(gray_of(eight));
#pragma GCC unroll 3
        for (size_t channel = 0; channel < IMAGE_CHANNELS; channel++)
            blended[channel] = blend(gray, channel_of(eight, channel), _mm256_set1_ps(factor));
        store_channels(pixels + at, blended);
    }
}

static inline __m256i load_words(const uint8_t *values)
{
    return _mm256_cvtepu8_epi16(_mm_loadu_si128((const __m128i *)values));
}

static inline __m256i sum_across(const uint8_t *values)
{
    __m256i sides =
        _mm256_add_epi16(load_words(values - IMAGE_CHANNELS), load_words(values + IMAGE_CHANNELS));
    return _mm256_add_epi16(sides, load_words(values));
}

static void blend_with_smooth(const uint8_t *pixels, size_t stride, size_t count, float factor,
                              uint8_t *output)
{
    const __m256i thirteenth = _mm256_set1_epi16(65536 / 13 + 1); /* exact for these sums */
    for (size_t at = 0; at < count * IMAGE_CHANNELS; at += sizeof(__m128i)) {
        const uint8_t *values = pixels + at;
        __m256i levels = load_words(values);
        __m256i sums = _mm256_add_epi16(_mm256_slli_epi16(levels, 2), _mm256_set1_epi16(6));
        sums = _mm256_add_epi16(
            _mm256_add_epi16(sums, sum_across(values)),
            _mm256_add_epi16(sum_across(values - stride), sum_across(values + stride)));
        __m256i blended =
            blend_words(_mm256_mulhi_epu16(sums, thirteenth), levels, _mm256_set1_ps(factor));
        _mm_storeu_si128((__m128i *)(output + at),
                         _mm_packus_epi16(_mm256_castsi256_si128(blended),
                                          _mm256_extracti128_si256(blended, 1)));
    }
}

static void make_gray(uint8_t *pixels, size_t count)
{
    __m128i thrice = _mm_setr_epi8(0, 0, 0, 4, 4, 4, 8, 8, 8, 12, 12, 12, -1, -1, -1, -1);
    for (size_t at = 0; at < count * IMAGE_CHANNELS; at += EIGHT_PIXELS)
        store_pixels(pixels + at, shuffle_halves(gray_of(load_pixels(pixels + at)), thrice));
}

static uint64_t sum_gray(const uint8_t *pixels, size_t count)
{
    __m256i sums = _mm256_setzero_si256();
    for (; count >= LANES; count -= LANES, pixels += EIGHT_PIXELS)
        sums += _mm256_sad_epu8(gray_of(load_pixels(pixels)), _mm256_setzero_si256());
    return (uint64_t)(sums[0] + sums[1] + sums[2] + sums[3]) +
           scalar_color_kernels.sum_gray(pixels, count);
}

static inline __m256 choose(__m256 condition, __m256 then, __m256 otherwise)
{
    return _mm256_blendv_ps(otherwise, then, condition);
}

static inline __m256 less(__m256 a, __m256 b)
{
    return _mm256_cmp_ps(a, b, _CMP_LT_OQ);
}

static inline __m256 at_least(__m256 values, float bound)
{
    return _mm256_max_ps(values, _mm256_set1_ps(bound));
}

static inline __m256 one_if(__m256 condition)
{
    return _mm256_and_ps(condition, _mm256_set1_ps(1));
}

/* The floor of the exact product, even where the float product rounded up to an integer. */
static inline __m256 times_255(__m256 shares)
{
    __m256 whole = _mm256_floor_ps(shares * 255);
    return whole - one_if(less(shares * 256 - whole, shares));
}

static inline __m256 highest_of(const __m256 *channels)
{
    return _mm256_max_ps(_mm256_max_ps(channels[0], channels[1]), channels[2]);
}

static inline __m256 lowest_of(const __m256 *channels)
{
    return _mm256_min_ps(_mm256_min_ps(channels[0], channels[1]), channels[2]);
}

static inline __m256 hue_of(const __m256 *channels, __m256 highest, __m256 range)
{
    __m256 red = channels[0], green = channels[1], blue = channels[2];
    __m256 not_red = less(red, highest), not_green = less(green, highest);
    __m256 next = choose(not_red, choose(not_green, red, blue), green);
    __m256 previous = choose(not_red, choose(not_green, green, red), blue);
    __m256 centre = _mm256_and_ps(not_red, choose(not_green, _mm256_set1_ps(4), _mm256_set1_ps(2)));
    __m256 gap = (highest - _mm256_max_ps(next, previous)) / at_least(range, 1);
    __m256 sixths = choose(less(next, previous), centre - 1 + gap, centre + 1 - gap);
    return times_255(sixths / 6 + one_if(less(sixths, _mm256_setzero_ps())));
}

/* shift_hue() runs two loops over this many groups, to keep each dependency chain short. */
#define HUE_GROUPS 32

struct hsv {
    __m256 angle, fade, value; /* the fade is value times saturation */
};

static inline struct hsv to_shifted_hsv(__m256i eight, float shift)
{
    __m256 channels[] = {channel_of(eight, 0), channel_of(eight, 1), channel_of(eight, 2)};
    __m256 highest = highest_of(channels), range = highest - lowest_of(channels);
    __m256 hue = hue_of(channels, highest, range) + shift;
    hue -= _mm256_and_ps(less(_mm256_set1_ps(255), hue), _mm256_set1_ps(256));
    return (struct hsv){hue * 6, highest * times_255(range / at_least(highest, 1)), highest};
}

/* Every value but the quotient is a whole number below 2^24, so floats hold it exactly. */
static inline __m256i channel_at(struct hsv hsv, __m256 away)
{
    __m256 share = _mm256_min_ps(at_least(away - 255, 0), _mm256_set1_ps(255));
    __m256i loss = _mm256_cvtps_epi32(hsv.fade * share / (255 * 255));
    return _mm256_sub_epi32(_mm256_cvtps_epi32(hsv.value), loss);
}

static inline __m256 absolute(__m256 values)
{
    return _mm256_andnot_ps(_mm256_set1_ps(-0.0F), values);
}

static void shift_hue(uint8_t *pixels, size_t count, uint8_t shift)
{
    for (size_t left = div_round_up(count, LANES), groups; left > 0; left -= groups) {
        struct hsv held[HUE_GROUPS];
        groups = MIN(left, HUE_GROUPS);
        for (size_t i = 0; i < groups; i++)
            held[i] = to_shifted_hsv(load_pixels(pixels + i * EIGHT_PIXELS), shift);
        for (size_t i = 0; i < groups; i++, pixels += EIGHT_PIXELS) {
            /* Green and blue need no wrap-around: they have faded fully wherever it would apply. */
            __m256i channels[] = {
                channel_at(held[i], 3 * 255 - absolute(held[i].angle - 3 * 255)),
                channel_at(held[i], absolute(held[i].angle - 2 * 255)),
                channel_at(held[i], absolute(held[i].angle - 4 * 255)),
            };
            store_channels(pixels, channels);
        }
    }
}

static void turn_hue(uint8_t *pixels, size_t count, float sixths)
{
    for (size_t at = 0; at < count * IMAGE_CHANNELS; at += EIGHT_PIXELS) {
        __m256i eight = load_pixels(pixels + at), turned[IMAGE_CHANNELS];
        __m256 red = channel_of(eight, 0), green = channel_of(eight, 1),
               blue = channel_of(eight, 2);
        __m256 channels[] = {red, green, blue};
        __m256 highest = highest_of(channels), range = highest - lowest_of(channels);
        __m256 hue = choose(less(green, highest), red - green + 4 * range, blue - red + 2 * range);
        hue = choose(less(red, highest), hue, green - blue) + sixths * range;
#pragma GCC unroll 3
        for (int channel = 0; channel < IMAGE_CHANNELS; channel++) {
            __m256 away = absolute(hue - (float)(2 * channel) * range);
            away = _mm256_min_ps(away, absolute(away - 6 * range));
            turned[channel] = _mm256_cvttps_epi32(highest + 0.5F -
                                                  _mm256_min_ps(at_least(away - range, 0), range));
        }
        store_channels(pixels + at, turned);
    }
}

static void apply_rule(uint8_t *pixels, size_t count, struct tone_rule rule)
{
    __m256i last_low = _mm256_set1_epi8((char)rule.last_low),
            add = _mm256_set1_epi8((char)rule.add);
    __m256i flip = _mm256_set1_epi8((char)rule.flip), keep = _mm256_set1_epi8((char)rule.keep);
    for (size_t at = 0; at < count * IMAGE_CHANNELS; at += VECTOR_BYTES) {
        __m256i levels = load_vector(pixels + at);
        __m256i is_low = _mm256_cmpeq_epi8(_mm256_min_epu8(levels, last_low), levels);
        store_vector(pixels + at,
                     _mm256_blendv_epi8(levels ^ flip, _mm256_adds_epu8(levels, add), is_low) &
                         keep);
    }
}

static struct extremes find_extremes(const uint8_t *pixels, size_t count)
{
    if (count < VECTOR_BYTES)
        return scalar_color_kernels.find_extremes(pixels, count);
    /* Two runs of 32 pixels: the lowest at each place, then the highest. */
    __m256i found[2 * IMAGE_CHANNELS], *lowest = found, *highest = found + IMAGE_CHANNELS;
    for (size_t i = 0; i < IMAGE_CHANNELS; i++)
        lowest[i] = highest[i] = load_vector(pixels + i * VECTOR_BYTES);
    for (size_t done = VECTOR_BYTES; done < count; done += VECTOR_BYTES) {
        const uint8_t *run = pixels + MIN(done, count - VECTOR_BYTES) * IMAGE_CHANNELS;
#pragma GCC unroll 3
        for (size_t i = 0; i < IMAGE_CHANNELS; i++) {
            lowest[i] = _mm256_min_epu8(lowest[i], load_vector(run + i * VECTOR_BYTES));
            highest[i] = _mm256_max_epu8(highest[i], load_vector(run + i * VECTOR_BYTES));
        }
    }
    return scalar_color_kernels.find_extremes((const uint8_t *)found, 2 * VECTOR_BYTES);
}

const struct color_kernels avx2_color_kernels = {
    .blend_with_level = blend_with_level,
    .blend_with_gray = blend_with_gray,
    .blend_with_smooth = blend_with_smooth,
    .make_gray = make_gray,
    .sum_gray = sum_gray,
    .shift_hue = shift_hue,
    .turn_hue = turn_hue,
    .apply_rule = apply_rule,
    .find_extremes = find_extremes,
};
