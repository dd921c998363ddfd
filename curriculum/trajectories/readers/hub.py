"""A Hub data set's own files. `datasets` finds and fetches them but does not parse them: it would change values."""

import re
from pathlib import Path

from ...errors import UserError, unknown
from ...progress import log

# `Path` makes one slash of the two in hf://datasets/.
_ID = re.compile(
    r"hf:(?:/+datasets/)?(?P<repo>\w[\w.-]*/[\w.-]+)(?:@(?P<revision>[\w.-]+))?"
    r"(?:/(?P<files>.+)|(?::(?P<config>[\w.-]+))??(?::(?P<split>[\w.-]+))?)"
)


def is_hub_id(name: str) -> bool:
    return name.startswith("hf:")


def download(name: str) -> list[tuple[Path, str]]:
    """Each file's local copy and its name."""
    if not (parts := _ID.fullmatch(name)):
        raise UserError(f"{name}: expected hf:OWNER/NAME[@REVISION], then :SPLIT, :CONFIG:SPLIT, /FILES or nothing")
    import datasets

    repo = parts["repo"]
    log.info("Getting %s from the Hugging Face Hub.", repo)
    try:
        builder = datasets.load_dataset_builder(
            repo, parts["config"], revision=parts["revision"], data_files=parts["files"]
        )
        splits = {str(split): list(files) for split, files in (builder.config.data_files or {}).items()}
        if not splits:
            raise UserError("its files cannot be listed; when offline, name a local copy")
        split = parts["split"] or (next(iter(splits)) if len(splits) == 1 else "train")
        if split not in splits:
            raise unknown("split", split, splits)
        return [(Path(str(datasets.DownloadManager().download(url))), str(url)) for url in splits[split]]
    except Exception as error:  # the client, its HTTP library and its file systems each have errors of their own
        raise UserError(f"{name}: {' '.join(str(error).split())}") from error
