audio_libraries = [dependency('sndfile', version: '>=1.1'), dependency('soxr')]
audio_sources = files('audio.c')
