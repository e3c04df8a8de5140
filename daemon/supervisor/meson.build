supervisor = declare_dependency(
  link_with: static_library(
    'supervisor',
    files('admin.c', 'private.c', 'runtime_dir.c', 'supervisor.c', 'tenant.c'),
    dependencies: process,
  ),
  dependencies: process,
)
