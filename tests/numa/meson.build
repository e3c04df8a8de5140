executable(
  'hold_stream',
  'hold_stream.c',
  link_args: '-Wl,--wrap=channel_send',
  dependencies: client,
)
shared_library('nvidia-ml', 'nvml.c', c_args: '-fvisibility=default', soversion: 1)
