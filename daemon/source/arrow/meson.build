source_files += files(
  'arrow.c',
  'batches.c',
  'buffers.c',
  'cell.c',
  'columns.c',
  'feature.c',
  'flatbuffer.c',
  'huggingface.c',
  'message.c',
  'schema.c',
  'tensor.c',
)
