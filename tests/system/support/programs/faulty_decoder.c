/* Preloaded, this gives libspng bugs: it crashes on a PNG of one width, and hangs on another. */
#include <dlfcn.h>
#include <spng.h>
#include <unistd.h>

int spng_get_ihdr(spng_ctx *ctx, struct spng_ihdr *ihdr)
{
    __typeof__(&spng_get_ihdr) real = dlsym(RTLD_NEXT, "spng_get_ihdr");
    int result = real(ctx, ihdr);
    if (result == 0 && ihdr->width == CRASH_WIDTH)
        __builtin_trap();
    if (result == 0 && ihdr->width == HANG_WIDTH)
        pause();
    return result;
}
