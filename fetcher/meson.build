# Only this program links libcurl, so local data needs none of these.
fetcher_needs = [common, proto, jansson, libm, dependency('libevent_core'), dependency('libxxhash')]
have_fetcher = true
foreach name, version : {'libcurl': '>=7.68', 'libcrypto': '>=1.1', 'expat': '>=2.1'}
  library = dependency(name, version: version, required: get_option('fetcher'))
  have_fetcher = have_fetcher and library.found()
  fetcher_needs += library
endforeach
summary('Object stores', have_fetcher ? 'yes' : 'no: they need libcurl, libcrypto and expat')
if not have_fetcher
  subdir_done()
endif

fetcher = declare_dependency(
  link_with: static_library(
    'fetcher',
    files('commands.c', 'fetch.c', 'job.c', 'names.c', 'parse.c', 'serve.c'),
    files(
      'credentials/aws_profile.c',
      'credentials/command.c',
      'credentials/credentials.c',
      'credentials/keys.c',
      'credentials/sources.c',
      'http/backoff.c',
      'http/download.c',
      'http/exchange.c',
      'http/host.c',
      'http/multi.c',
      'http/request.c',
      'http/response.c',
      'http/transfer.c',
      'http/trust.c',
      'http/uri.c',
      'stores/bucket.c',
      'stores/bucket_xml.c',
      'stores/gcs.c',
      'stores/hub.c',
      'stores/hub_cache.c',
      'stores/hub_syntax.c',
      'stores/s3.c',
      'stores/s3_settings.c',
      'stores/secrets.c',
      'stores/sigv4.c',
      'stores/web.c',
    ),
    dependencies: fetcher_needs,
  ),
  dependencies: fetcher_needs,
)
fetcher_main = declare_dependency(
  link_whole: static_library('fetcher_main', 'main.c', dependencies: fetcher),
  dependencies: fetcher,
)
executable('feedd-fetch', dependencies: fetcher_main, install: true)
