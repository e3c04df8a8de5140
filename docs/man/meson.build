install_man('feedctl.1', 'feedd.8', 'feedd.conf.5')
if have_fetcher
  install_man('feedd-fetch.1')
endif
