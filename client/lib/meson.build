public_include = include_directories('../../include')
client_needs = [proto, threads, dependency('dl')]

if have_cuda
  client_needs += cuda
  gpu_sources = files('gpu/driver.c', 'gpu/fences.c', 'gpu/handoff.c')
else
  gpu_sources = files('gpu/absent.c')
endif

# Where libfeedd looks for its programs, so that an installed tree can be moved.
to_prefix = []
foreach _ : get_option('libdir').split('/')
  to_prefix += '..'
endforeach

client_library = static_library(
  'client',
  files(
    'batch.c',
    'boundary.c',
    'diagnosis.c',
    'discover.c',
    'fetcher.c',
    'internal.c',
    'link.c',
    'loader.c',
    'monitor.c',
    'monitor_link.c',
    'pass.c',
    'plan.c',
    'poller.c',
    'prefetch.c',
    'private_daemon.c',
    'program.c',
    'progress.c',
    'recovery.c',
    'renderer.c',
    'request.c',
    'slots.c',
    'state.c',
    'stopwatch.c',
    'trust.c',
    'wait.c',
    'wait_limit.c',
  ),
  gpu_sources,
  c_args: '-DBINDIR_FROM_LIBDIR="@0@"'.format('/'.join(to_prefix) / get_option('bindir')),
  include_directories: public_include,
  dependencies: client_needs,
)
client = declare_dependency(
  link_with: client_library,
  include_directories: public_include,
  dependencies: client_needs,
)

libfeedd = shared_library(
  'feedd',
  objects: client_library.extract_all_objects(recursive: false),
  dependencies: client_needs,
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'libfeedd.map',
  link_depends: 'libfeedd.map',
  version: meson.project_version(),
  soversion: 0,
  install: true,
)
install_headers('../../include/feedd/feedd.h', subdir: 'feedd')
import('pkgconfig').generate(
  name: 'feedd',
  description: 'Batches of training data from the feedd daemon',
  libraries: ['-L${libdir}', '-lfeedd'],
)
