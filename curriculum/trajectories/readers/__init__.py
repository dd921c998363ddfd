"""Reading other people's data: from sources to files, to records, to the transformers chat format."""
