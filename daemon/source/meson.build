source_needs = [stage, rootfs, jansson, threads, dependency('libxxhash'), dependency('libdeflate')]
source_files = files(
  'cache.c',
  'fetch.c',
  'file.c',
  'gzip.c',
  'image_folder.c',
  'index.c',
  'index_build.c',
  'manifest.c',
  'manifest_dialect.c',
  'manifest_index.c',
  'manifest_table.c',
  'manifest_text.c',
  'patterns.c',
  'source.c',
  'tar.c',
  'webdataset.c',
  'names.c',
  'walk.c',
)

source = declare_dependency(
  link_with: static_library('source', source_files, dependencies: source_needs),
  dependencies: source_needs,
)
