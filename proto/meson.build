protobuf_c = dependency('libprotobuf-c')
generated = custom_target(
  input: 'feedd.proto',
  output: ['feedd.pb-c.c', 'feedd.pb-c.h'],
  command: [find_program('protoc-c'), '-I@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@INPUT@'],
)
proto = declare_dependency(
  link_with: static_library(
    'proto',
    generated,
    files('channel.c', 'histogram.c', 'jobs.c', 'monitor.c', 'ring.c', 'socket.c', 'tally.c'),
    dependencies: [common, protobuf_c],
  ),
  sources: generated[1],
  dependencies: [common, protobuf_c],
)
