supervisor_files = files(
  'access.c',
  'admin.c',
  'budgets.c',
  'config.c',
  'delegation.c',
  'exporter.c',
  'http.c',
  'identity.c',
  'node_alerts.c',
  'options.c',
  'pending_connections.c',
  'quarantine.c',
  'runtime_dir.c',
  'service.c',
  'settings.c',
  'status_query.c',
  'supervisor.c',
  'tenant.c',
  'tenants.c',
)
supervisor_needs = [store, host, metrics, dependency('inih'), dependency('libevent_extra')]
supervisor = declare_dependency(
  link_with: static_library('supervisor', supervisor_files, dependencies: supervisor_needs),
  dependencies: supervisor_needs,
)
