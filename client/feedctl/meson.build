check_gpu = files('check_gpu/absent.c')
if have_cuda
  check_gpu = files('check_gpu/check_gpu.c', 'check_gpu/checks.c', 'check_gpu/rig.c')
endif

subdir('doctor')
subdir('top')

feedctl_needs = [client, jansson, libm, metrics, host, dependency('spng')]
subdir('tune')
feedctl_main = declare_dependency(
  link_whole: static_library(
    'feedctl',
    files('cache.c', 'dataset.c', 'feedctl.c', 'health.c', 'index.c', 'inspect.c', 'main.c'),
    files('metrics.c', 'own_daemon.c', 'preview.c', 'reload.c', 'status.c', 'topo.c', 'trace.c'),
    files('window.c'),
    check_gpu,
    doctor,
    top,
    tune,
    dependencies: feedctl_needs,
  ),
  dependencies: feedctl_needs,
)
feedctl = executable('feedctl', dependencies: feedctl_main, install: true)
