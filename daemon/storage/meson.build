storage_needs = [stage, rootfs, threads, dependency('liburing'), dependency('libxxhash')]
storage = declare_dependency(
  link_with: static_library(
    'storage',
    files('buffers.c', 'depth.c', 'posix.c', 'reader.c', 'shelf.c', 'threads.c', 'uring.c'),
    dependencies: storage_needs,
  ),
  dependencies: storage_needs,
)
