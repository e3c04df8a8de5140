audio_libraries = [
  dependency('libmpg123', version: '>=1.27'),
  dependency('ogg'),
  dependency('opus'),
  dependency('sndfile', version: '>=1.1'),
  dependency('soxr'),
  dependency('vorbis'),
]
audio_sources = files(
  'audio.c',
  'container.c',
  'flac_frames.c',
  'mpeg_decoder.c',
  'ogg_reader.c',
  'opus.c',
  'sndfile_decoder.c',
  'table.c',
  'tags.c',
  'vorbis.c',
)
