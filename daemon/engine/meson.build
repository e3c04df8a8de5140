engine_needs = [process, order, source, storage, decode, transform, gpu_import]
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
      'pipeline.c',
      'pool.c',
      'report.c',
      'scheduler.c',
      'session.c',
      'stream.c',
    ),
    dependencies: engine_needs,
  ),
  dependencies: engine_needs,
)
