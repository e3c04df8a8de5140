/* Hugging Face's folders of images or audio, which have a manifest called metadata. */
#pragma once

#include "store/file.h"

/* Returns 1 if the folder or one of its splits has a metadata file with a file_name column. */
int metadata_recognise(const struct source_file *folder, struct error *error);

/* Gives the path of the folder's own metadata file, which the caller frees. */
int metadata_find(const struct source_file *folder, char **path, struct error *error);
