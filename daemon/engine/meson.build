engine_needs = [process, npy, order, source, storage, decode, transform]
engine_needs += [gpu_import, topology, dependency('numa')]
engine = declare_dependency(
  link_with: static_library(
    'engine',
    files(
      'budget.c',
      'copier.c',
      'cpus.c',
      'crew.c',
      'engine.c',
      'field.c',
      'field_image.c',
      'field_plain.c',
      'handoff.c',
      'job.c',
      'layout.c',
      'mapping.c',
      'opener.c',
      'pages.c',
      'pipeline.c',
      'placement.c',
      'pool.c',
      'pools.c',
      'report.c',
      'sample.c',
      'scheduler.c',
      'session.c',
      'stream.c',
    ),
    dependencies: engine_needs,
  ),
  dependencies: engine_needs,
)
