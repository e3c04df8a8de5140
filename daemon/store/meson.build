store_files = files(
  'buffers.c',
  'checksums.c',
  'depth.c',
  'file.c',
  'names.c',
  'posix.c',
  'reader.c',
  'rootfs.c',
  'threads.c',
  'uring.c',
  'mirror/copy.c',
  'mirror/mirror.c',
  'mirror/pack.c',
  'mirror/route.c',
  'mirror/table.c',
)
store_needs = [process, dependency('liburing'), dependency('libxxhash')]
store = declare_dependency(
  link_with: static_library('store', store_files, dependencies: store_needs),
  dependencies: store_needs,
)
