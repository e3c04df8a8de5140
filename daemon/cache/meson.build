cache_files = files(
  'disk/decompress.c',
  'disk/disk_cache.c',
  'disk/index.c',
  'disk/quota.c',
  'disk/seek_store.c',
  'disk/unpack.c',
  'memory/blocks.c',
  'memory/cache_table.c',
  'memory/memory_caches.c',
)
cache_needs = [store, host, jansson, cc.find_library('bz2')]
cache_needs += [dependency('liblz4'), dependency('liblzma'), dependency('libzstd'), dependency('zlib')]
cache = declare_dependency(
  link_with: static_library('cache', cache_files, dependencies: cache_needs),
  dependencies: cache_needs,
)
