"""Download files from the Hugging Face Hub into its standard cache."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from context_lab.errors import ModelError

_MIN_ANNOUNCED_BYTES = 10_000_000  # a download of this size or more prints a notice


def download_file(repository: str, filename: str) -> Path:
    """Return the local path of `filename` in `repository`. A cached file needs no network."""
    import huggingface_hub as hub

    with _translate_errors(repository, filename):
        if isinstance(cached := hub.try_to_load_from_cache(repository, filename), str):
            return Path(cached)
        # This fails immediately without a network; the download would retry for 30 seconds.
        size = hub.get_hf_file_metadata(hub.hf_hub_url(repository, filename)).size or 0
        if size >= _MIN_ANNOUNCED_BYTES:
            print(
                f"Downloading {repository} from Hugging Face, once: {size / 1e6:,.0f} MB.",
                file=sys.stderr,
            )
        return Path(hub.hf_hub_download(repository, filename))


def list_files(repository: str) -> list[str]:
    """Return the names of the files in `repository`."""
    from huggingface_hub import model_info

    with _translate_errors(repository, "the list of files"):
        return [sibling.rfilename for sibling in model_info(repository).siblings or ()]


@contextmanager
def _translate_errors(repository: str, resource: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub raises its HTTP library's errors as well as its own
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403, 404):
            cause = f"it does not exist or is not open to you (HTTP {status}). Check the name."
        else:
            first_line = str(error).strip().split("\n")[0].rstrip(".") or type(error).__name__
            cause = f"{first_line}. Try again, or name a GGUF file on this machine as the model."
        raise ModelError(f"Could not download {resource} of {repository}: {cause}") from error
