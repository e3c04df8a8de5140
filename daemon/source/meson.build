source_needs = [stage, rootfs, jansson, threads, dependency('libxxhash'), dependency('libdeflate')]
source_needs += [dependency('liblz4'), dependency('libzstd')]
source_files = files(
  'arrow/arrow.c',
  'arrow/batches.c',
  'arrow/buffers.c',
  'arrow/cell.c',
  'arrow/columns.c',
  'arrow/flatbuffer.c',
  'arrow/huggingface.c',
  'arrow/message.c',
  'arrow/schema.c',
  'cache.c',
  'fetch.c',
  'file.c',
  'gzip.c',
  'image_folder.c',
  'index.c',
  'index_build.c',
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
