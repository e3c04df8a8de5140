check_gpu = files('check_gpu/absent.c')
if have_cuda
  check_gpu = files(
    'check_gpu/check_gpu.c',
    'check_gpu/checks.c',
    'check_gpu/measure.c',
    'check_gpu/rig.c',
  )
endif

subdir('doctor')
subdir('top')

feedctl_needs = [client, jansson, libm, metrics, host, dependency('spng')]
subdir('tune')
feedctl_main = declare_dependency(
  link_whole: static_library(
    'feedctl',
    files('cache.c', 'health.c', 'main.c', 'reload.c', 'status.c', 'topo.c', 'topo_text.c'),
    files('command.c', 'dataset.c', 'inspect.c', 'inspect_check.c', 'preview.c', 'sheet.c'),
    files('metrics.c', 'status_json.c', 'window.c', 'wire_json.c'),
    files('trace.c', 'trace_file.c', 'trace_timeline.c'),
    files('feedctl.c', 'output_place.c', 'own_daemon.c'),
    check_gpu,
    doctor,
    top,
    tune,
    dependencies: feedctl_needs,
  ),
  dependencies: feedctl_needs,
)
executable('feedctl', dependencies: feedctl_main, install: true)
