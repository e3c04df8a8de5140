root_include = include_directories('..')
common = declare_dependency(
  link_with: static_library('common', 'error.c', 'list.c', 'text.c', include_directories: root_include),
  include_directories: root_include,
)
