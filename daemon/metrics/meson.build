# feedctl uses this too.
metrics_needs = [base, proto, libm, dependency('libxxhash')]
metrics = declare_dependency(
  link_with: static_library(
    'metrics',
    files('catalog.c', 'metrics.c', 'subjects.c'),
    dependencies: metrics_needs,
  ),
  dependencies: metrics_needs,
)
