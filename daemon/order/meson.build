order = declare_dependency(
  link_with: static_library('order', 'blend.c', 'draw.c', 'order.c', dependencies: base),
  dependencies: base,
)
