root_include = include_directories('..')
common = declare_dependency(
  link_with: static_library('common', 'error.c', include_directories: root_include),
  include_directories: root_include,
)
