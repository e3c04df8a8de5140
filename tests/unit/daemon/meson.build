scratch = static_library('scratch', 'scratch.c', dependencies: unit)

daemon_tests = {
  'blocks': ['unit', 'threads'],
  'budget': ['unit', 'threads'],
  'cache_table': ['unit', 'threads'],
  'cgroup': ['unit'],
  'channel': ['unit'],
  'config': ['unit'],
  'depth': ['unit'],
  'drift': ['unit'],
  'hash_table': ['unit'],
  'metrics': ['unit'],
  'node': ['unit'],
  'object_url': ['unit'],
  'page_cache_hint': ['unit'],
  'placement': ['unit'],
  'pool': ['unit', 'threads'],
  'quarantine': ['unit'],
  'reader': ['unit', 'threads'],
  'ring': ['unit', 'threads', 'arm'],
  'syscall_filter': ['unit'],
  'text': ['unit'],
}
foreach name, suites : daemon_tests
  program = executable(
    'test_' + name,
    'test_' + name + '.c',
    link_with: scratch,
    dependencies: [unit, engine, supervisor],
  )
  test('daemon_' + name, program, suite: suites, timeout: 300)
endforeach
