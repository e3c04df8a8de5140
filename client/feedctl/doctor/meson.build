doctor = files(
  'doctor.c',
  'explain.c',
  'explain_object_store.c',
  'explain_recording.c',
  'figures.c',
  'jobs.c',
  'observe.c',
  'report.c',
  'report_json.c',
  'report_text.c',
  'rules.c',
)
