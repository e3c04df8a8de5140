order = declare_dependency(
  link_with: static_library(
    'order',
    files('blend.c', 'draw.c', 'order.c'),
    c_args: vector_flags,
    dependencies: base,
  ),
  dependencies: base,
)
