project(
  'feedd',
  'c',
  version: '0.1.0',
  meson_version: '>=1.0', # 1.3 for the Python package
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DFEEDD_VERSION="@0@"'.format(meson.project_version()),
  # A fused multiply-add rounds differently, and samples must not depend on the CPU.
  '-ffp-contract=off',
  '-fvisibility=hidden',
  cc.get_supported_arguments(
    '-Wformat=2',
    '-Wmissing-prototypes',
    '-Wshadow',
    '-Wstrict-prototypes',
    '-Wvla',
    '-Wno-unused-parameter',
  ),
  language: 'c',
)

if get_option('fuzzers')
  add_project_arguments('-fsanitize=fuzzer-no-link', language: 'c')
endif
if get_option('b_sanitize') != 'none'
  add_project_arguments('-DSANITIZED', language: 'c')
endif

threads = dependency('threads')
libm = cc.find_library('m')
jansson = dependency('jansson')
daemon_includes = declare_dependency(include_directories: 'daemon')

subdir('common')
subdir('proto')
subdir('host')
subdir('daemon')
subdir('fetcher')
subdir('client')
subdir('docs/man')
subdir('monitoring')
if get_option('systemd_unit_dir') != ''
  subdir('systemd')
endif
if get_option('tests')
  subdir('tests')
endif
