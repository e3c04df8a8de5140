feedctl_main = declare_dependency(
  link_whole: static_library(
    'feedctl',
    files('health.c', 'main.c', 'status.c'),
    dependencies: [client, jansson],
  ),
  dependencies: [client, jansson],
)
executable('feedctl', dependencies: feedctl_main, install: true)
