python = import('python').find_installation(get_option('python'), pure: false)

install_subdir(
  'feedd',
  install_dir: python.get_install_dir(),
  exclude_directories: '__pycache__',
  install_tag: 'python-runtime',
)

python.extension_module(
  '_native',
  files('native/batch.c', 'native/loader.c', 'native/module.c', 'native/tensor.c'),
  files('native/patterns.c', 'native/stats.c'),
  files('native/levels.c', 'native/memory.c', 'native/monitor.c', 'native/renderer.c'),
  dependencies: client,
  # So that a libfeedd of another version in the same process cannot stand in for ours.
  link_args: '-Wl,--exclude-libs,ALL',
  limited_api: '3.10',
  subdir: 'feedd',
  install: true,
  install_tag: 'python-runtime',
)

subdir('bin')
