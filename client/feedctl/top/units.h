/* Figures in a few columns. */
#pragma once

/* Text returned by value. Unless stored, it lasts only to the end of the calling statement. */
struct brief {
    char text[24];
};

struct brief brief_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

struct brief brief_time(double seconds); /* 0, 250us, 1.5ms, 12s, 40min */
struct brief brief_count(double count);  /* 0.3, 950, 12.3k */
struct brief brief_bytes(double bytes);  /* 1.5 GiB */
struct brief brief_share(double share);  /* 42% */
