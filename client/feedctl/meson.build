feedctl_main = declare_dependency(
  link_whole: static_library(
    'feedctl',
    files('health.c', 'main.c', 'status.c', 'topo.c', 'topo_text.c'),
    dependencies: [client, jansson, topology],
  ),
  dependencies: [client, jansson, topology],
)
executable('feedctl', dependencies: feedctl_main, install: true)
