/* Every kind of source that open.c chooses from. */
#pragma once

#include "source/source.h"

extern const struct source_format image_folder_format, paired_folders_format, webdataset_format;
extern const struct source_format mds_format, npy_format;
extern const struct source_format arrow_format, huggingface_format, parquet_format;
extern const struct source_format manifest_format, file_list_format;

/* Each opens the source that the option of its name asks for; the first "mix", the last "rows". */
source_opener mixture_open, classes_open, tokens_open, split_open, selection_open;
