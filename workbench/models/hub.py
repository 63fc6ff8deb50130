"""Downloads model files from the Hugging Face hub, through its cache."""

import os
from collections.abc import Sequence
from pathlib import Path

from workbench.errors import ModelError


class HubError(ModelError):
    """The hub cannot be reached, or will not serve a repository."""


def user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()


def cached_snapshot(repository: str) -> Path | None:
    """What was downloaded before, perhaps in part. Needs neither the network nor the client."""
    home = Path(os.environ.get("HF_HOME") or user_cache() / "huggingface")
    cache = Path(os.environ.get("HF_HUB_CACHE") or home / "hub").expanduser()
    folder = cache / f"models--{repository.replace('/', '--')}"
    try:
        snapshot = folder / "snapshots" / (folder / "refs" / "main").read_text().strip()
    except (OSError, ValueError):
        return None
    return snapshot if snapshot.is_dir() else None


def list_files(repository: str, token: str | None, timeout: float) -> list[str]:
    from huggingface_hub import HfApi

    try:
        found = HfApi(token=token).model_info(repository, timeout=timeout)
    except Exception as error:
        raise _hub_error(repository, error) from error
    return [file.rfilename for file in found.siblings or ()]


def total_size(repository: str, names: Sequence[str], token: str | None) -> int:
    """In bytes. Each file is asked, since a mirror's listing may give no sizes."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    try:
        urls = (hf_hub_url(repository, name) for name in names)
        return sum(get_hf_file_metadata(url, token=token).size or 0 for url in urls)
    except Exception as error:
        raise _hub_error(repository, error) from error


def download(repository: str, names: Sequence[str], token: str | None) -> Path:
    """Returns the folder that holds them. The client draws its bar on a terminal's stderr."""
    from huggingface_hub import hf_hub_download

    try:
        paths = [Path(hf_hub_download(repository, name, token=token)) for name in names]
    except Exception as error:
        raise _hub_error(repository, error) from error
    return paths[-1].parents[names[-1].count("/")]


def _hub_error(repository: str, error: Exception) -> HubError:
    # The client raises its own errors, those of its HTTP library and those of the disk.
    status = getattr(getattr(error, "response", None), "status_code", None)
    if status in (401, 403, 404):
        return HubError(
            f"The hub will not serve {repository} (HTTP {status}). "
            "Check the name; a gated or private model needs HF_TOKEN."
        )
    reason = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
    return HubError(
        f"{repository} cannot be downloaded: {reason}. Check the network and the disk, and retry."
    )
