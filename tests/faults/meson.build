wraps = []
foreach name : [
  'aligned_alloc',
  'io_uring_submit_and_wait',
  'io_uring_submit_and_wait_timeout',
  'mmap64',
  'pread64',
  'preadv64v2',
  'pthread_create',
  'pthread_getattr_np',
  'readdir64',
  'reallocarray',
  'strdup',
  'strndup',
  'syscall',
]
  wraps += '-Wl,--wrap=' + name
endforeach

liburing = dependency('liburing')
inject = declare_dependency(
  # Not instrumented, since a sanitizer allocates before it is ready.
  link_whole: static_library(
    'inject',
    'inject.c',
    c_args: '-fno-sanitize=all',
    include_directories: '../..',
    dependencies: liburing,
  ),
  link_args: wraps,
  dependencies: liburing,
)
executable(
  'feedd',
  'skips.c',
  link_args: ['-Wl,--wrap=json_set_alloc_funcs', '-Wl,--wrap=source_open'],
  dependencies: [feedd_main, inject, jansson],
)
executable(
  'digest_stream',
  'digest_stream.c',
  dependencies: [client, inject, dependency('libxxhash')],
)
