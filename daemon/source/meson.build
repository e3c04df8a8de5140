source_needs = [stage, rootfs, jansson, dependency('libxxhash')]
source = declare_dependency(
  link_with: static_library(
    'source',
    files('image_folder.c', 'names.c', 'source.c', 'walk.c'),
    dependencies: source_needs,
  ),
  dependencies: source_needs,
)
