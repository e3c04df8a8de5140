field_files = files(
  'array.c',
  'audio.c',
  'baseline_copy.c',
  'budget.c',
  'defaults.c',
  'field.c',
  'image.c',
  'mask.c',
  'mask_indices.c',
  'matrix.c',
  'number.c',
  'offsets.c',
  'picture.c',
  'ragged.c',
  'ragged_pool.c',
  'recorded_image.c',
  'seek_hint.c',
  'setup.c',
  'stored_rate.c',
  'value.c',
)
field_needs = [source, decode, transform]
field = declare_dependency(
  link_with: static_library('field', field_files, dependencies: field_needs),
  dependencies: field_needs,
)
