#include "tests/cuda/driver/settings.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "common/cleanup.h"
#include "common/util.h"

struct settings settings;

static const char *text(const char *variable)
{
    return getenv(variable) ?: "";
}

static bool parse_number(const char *digits, long *number)
{
    char *end;
    *number = strtol(digits, &end, 10);
    return end != digits && !*end;
}

static long number(const char *variable, long fallback, long max)
{
    long value;
    if (!*text(variable))
        return fallback;
    if (parse_number(text(variable), &value) && value >= 0 && value <= max)
        return value;
    settings.malformed = variable;
    return fallback;
}

/* Copies one item of a list. False if the list is shorter. */
static bool item(const char *list, char separator, int index, char *out, size_t size)
{
    for (; index > 0; index--) {
        list = strchr(list, separator);
        if (!list)
            return false;
        list++;
    }
    snprintf(out, size, "%.*s", (int)(strchrnul(list, separator) - list), list);
    return *out;
}

static struct gpu describe_gpu(int index)
{
    struct gpu gpu = {.index = index};
    for (int i = 0; i < 16; i++)
        gpu.uuid.bytes[i] = (char)(16 * index + i);
    /* A domain that no real device has, so that sysfs knows nothing of it. */
    if (!item(text("CUDA_SIM_PCI"), ',', index, gpu.bus_id, sizeof(gpu.bus_id)))
        snprintf(gpu.bus_id, sizeof(gpu.bus_id), "FEED:%02X:00.0", index + 1);

    char digits[16];
    long node = -1;
    if (item(text("CUDA_SIM_NUMA"), ',', index, digits, sizeof(digits)) &&
        !parse_number(digits, &node))
        settings.malformed = "CUDA_SIM_NUMA";
    gpu.numa_node = (int)node;
    return gpu;
}

/* By ordinal, or by a UUID that may be cut short. */
static bool names_gpu(const char *name, const struct gpu *gpu)
{
    long index;
    if (parse_number(name, &index))
        return index == gpu->index;

    char uuid[48] = "GPU";
    char *end = uuid + strlen(uuid);
    for (int i = 0; i < 16; i++) {
        bool dash = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
        end += sprintf(end, "%s%02x", dash ? "-" : "", (unsigned char)gpu->uuid.bytes[i]);
    }
    return strlen(name) > strlen("GPU-") && strncasecmp(name, uuid, strlen(name)) == 0;
}

static bool add_visible(const char *name, int device_count)
{
    for (int i = 0; i < settings.visible_count; i++)
        if (names_gpu(name, &settings.visible[i]))
            return false;
    for (int i = 0; i < device_count; i++) {
        struct gpu gpu = describe_gpu(i);
        if (names_gpu(name, &gpu)) {
            settings.visible[settings.visible_count++] = gpu;
            return true;
        }
    }
    return false;
}

static void read_devices(void)
{
    int count = (int)number("CUDA_SIM_DEVICES", 2, MAX_DEVICES);
    const char *mask = getenv("CUDA_VISIBLE_DEVICES");
    if (!mask) {
        for (int i = 0; i < count; i++)
            settings.visible[settings.visible_count++] = describe_gpu(i);
        return;
    }
    /* As in CUDA, the first name that is not valid ends the list. */
    char name[64];
    for (int i = 0; item(mask, ',', i, name, sizeof(name)); i++)
        if (!add_visible(name, count))
            return;
}

static void read_ipc_mode(void)
{
    const char *mode = text("CUDA_SIM_IPC");
    if (strcmp(mode, "refuse") == 0)
        settings.ipc = IPC_REFUSED;
    else if (strcmp(mode, "detached") == 0)
        settings.ipc = IPC_DETACHED;
    else if (*mode)
        settings.malformed = "CUDA_SIM_IPC";
}

static bool read_field(const char *list, int index, long *value)
{
    char digits[24];
    return item(list, ':', index, digits, sizeof(digits)) && parse_number(digits, value) &&
           *value > 0;
}

static void read_fault(void)
{
    const char *fault = text("CUDA_SIM_FAIL");
    long nth, code;
    if (item(fault, ':', 0, settings.fault.function, sizeof(settings.fault.function)) &&
        read_field(fault, 1, &nth) && read_field(fault, 2, &code)) {
        settings.fault.nth = nth;
        settings.fault.code = (int)code;
    } else if (*fault) {
        settings.malformed = "CUDA_SIM_FAIL";
    }
}

static void read_skip(void)
{
    const char *skip = text("CUDA_SIM_SKIP");
    item(skip, ':', 0, settings.skip.function, sizeof(settings.skip.function));
    if (strchr(skip, ':') && !read_field(skip, 1, &settings.skip.from))
        settings.malformed = "CUDA_SIM_SKIP";
}

/* A private daemon inherits LD_LIBRARY_PATH and little else, so the folder may be given that way.
 */
static void read_dir(void)
{
    Dl_info self;
    const char *slash = dladdr(&settings, &self) ? strrchr(self.dli_fname, '/') : NULL;
    if (slash)
        snprintf(settings.dir, sizeof(settings.dir), "%.*s/machine", (int)(slash - self.dli_fname),
                 self.dli_fname);
    if (*text("CUDA_SIM_DIR") || access(settings.dir, F_OK) < 0)
        snprintf(settings.dir, sizeof(settings.dir), "%s", text("CUDA_SIM_DIR"));
}

void settings_read(void)
{
    settings = (struct settings){0};
    read_dir();
    settings.memory_bytes = number("CUDA_SIM_MEMORY_MB", 4096, INT_MAX) * MIB;
    settings.delay_ns = number("CUDA_SIM_DELAY_US", 1000, INT_MAX) * 1000;
    settings.upload_ns =
        number("CUDA_SIM_UPLOAD_US", (long)(settings.delay_ns / 1000), INT_MAX) * 1000;
    settings.exclusive = number("CUDA_SIM_EXCLUSIVE", 0, 1);
    settings.mps = number("CUDA_SIM_MPS", 0, 1);
    settings.driver_version =
        (int)number("CUDA_SIM_DRIVER_VERSION", MAX(CUDA_VERSION, 12050), INT_MAX);
    read_devices();
    read_ipc_mode();
    read_fault();
    read_skip();
}

static bool machine_path(char path[static PATH_MAX], const char *name)
{
    return *settings.dir && snprintf(path, PATH_MAX, "%s/%s", settings.dir, name) < PATH_MAX;
}

int machine_open(const char *name, int flags)
{
    char path[PATH_MAX];
    if (!machine_path(path, name))
        return -1;
    /* In a sticky folder, O_CREAT is refused on another user's file. */
    int fd = open(path, (flags & ~O_CREAT) | O_CLOEXEC);
    if (fd >= 0 || !(flags & O_CREAT))
        return fd;
    fd = open(path, flags | O_CLOEXEC, 0666);
    if (fd >= 0)
        fchmod(fd, 0666);
    return fd;
}

void machine_unlink(const char *name)
{
    char path[PATH_MAX];
    if (machine_path(path, name))
        unlink(path);
}

void machine_append(const char *name, const char *format, ...)
{
    if (!*settings.dir)
        return;
    char line[512];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(line, sizeof(line), format, arguments);
    va_end(arguments);
    length = MIN(length, (int)sizeof(line) - 1);
    line[length++] = '\n';

    /* One write, so that lines of several processes do not mix. */
    AUTO_CLOSE int fd = machine_open(name, O_WRONLY | O_APPEND | O_CREAT);
    if (fd < 0 || write(fd, line, length) != length)
        fprintf(stderr, "CUDA simulator: cannot write %s (%m): %.*s", name, length, line);
}
