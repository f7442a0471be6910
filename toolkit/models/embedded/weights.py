"""Puts a model's file on disk: downloaded, checked and converted once, then used with no network.

The converted file counts as finished only when its manifest exists, and the manifest is written
last. So an interrupt or a crash at any point leaves nothing that could be mistaken for a model.
"""

import json
from functools import partial
from pathlib import Path
from typing import Any

from toolkit.models.embedded import download, runtimes
from toolkit.models.embedded.releases import Release
from toolkit.util.errors import ModelError

MANIFEST_VERSION = 1


def path_of(release: Release) -> Path:
    return download.folder_for(release.repository) / f"{release.revision[:8]}-Q8_0.gguf"


def prepare(release: Release) -> Path:
    """Give the path of the converted model, making it first if it is missing or damaged."""
    path = path_of(release)
    if not _is_whole(path):
        runtimes.require(runtimes.runtime())
        with download.writing_to(path.parent):
            # Another process may have finished while this one waited.
            if not _is_whole(path):
                if _manifest_path(path).exists():
                    download.say(f"{path} is damaged or missing, and will be made again.")
                _make(release)
    return path


def read_manifest(path: Path) -> dict[str, Any]:
    """Give the checksum, vocabulary and layout that were noted when `path` was converted."""
    manifest: dict[str, Any] = json.loads(_manifest_path(path).read_bytes())
    if manifest["version"] != MANIFEST_VERSION:
        raise ModelError(
            f"{path} was made by another version of toolkit. Upgrade toolkit, or delete "
            f"{path.parent} to have it made again.",
            "setup",
        )
    return manifest


def _manifest_path(path: Path) -> Path:
    return path.with_suffix(".json")


def _is_whole(path: Path) -> bool:
    try:
        manifest = read_manifest(path)
        # Hashing takes a second or more, so it is kept for a file that was touched or copied.
        return bool(
            tuple(manifest["stamp"]) == download.stamp(path)
            or manifest["sha256"] == download.checksum(path, manifest["header_bytes"])
        )
    except (OSError, ValueError, KeyError, TypeError):
        return False


def _make(release: Release, cached: bool = True) -> None:
    from toolkit.models.embedded.convert import convert

    path, unfinished = path_of(release), path_of(release).with_suffix(".part")
    for stale in (_manifest_path(path), path):
        stale.unlink(missing_ok=True)
    done = unfinished.stat().st_size if unfinished.exists() else 0
    download.need_room(path.parent, release.size - done)
    downloaded = done * release.download_size // release.size
    more = f". It is converted as it arrives, to {release.size / 1e9:.1f} GB in {path.parent}"
    download.announce(release.repository, release.download_size, downloaded, more)
    read = partial(download.read, release.repository, release.revision, cached=cached)
    try:
        with download.progress_bar(release.download_size) as bar:
            manifest = convert(read, unfinished, bar.update)
        is_right = download.checksum(unfinished, manifest["header_bytes"]) == release.sha256
    except (ValueError, LookupError):  # such as a login page in place of a file
        is_right = False
    if not is_right:
        unfinished.unlink(missing_ok=True)
        if cached and download.on_disk(release.repository, "config.json", release.revision):
            return _make(release, cached=False)  # The fault may be in the Hub's cache.
        raise ModelError(
            f"The files of {release.repository} were not the expected ones, or were damaged on "
            "their way here. Check HF_ENDPOINT, and run this again.",
            "connection",
        )
    unfinished.replace(path)
    manifest |= {
        "version": MANIFEST_VERSION,
        "stamp": download.stamp(path),
        "sha256": release.sha256,
    }
    unfinished.write_text(json.dumps(manifest), encoding="utf-8")
    unfinished.replace(_manifest_path(path))


def find_gguf(source: str) -> Path:
    """Give the file for a path, or for "owner/repository/file.gguf" on the Hub."""
    path = Path(source).expanduser()
    if not path.is_file():
        parts = source.split("/")
        on_hub = len(parts) >= 3 and all(part[:1].isalnum() and ":" not in part for part in parts)
        if not on_hub or "\\" in source or path.suffix.lower() != ".gguf" or path.parent.is_dir():
            raise ModelError(
                f"There is no file {path}. After 'local:' give the path of a .gguf file, or "
                "owner/repository/file.gguf on Hugging Face.",
                "setup",
            )
        path = _from_hub("/".join(parts[:2]), "/".join(parts[2:]))
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise ModelError(f"{path} is not a GGUF file, or is damaged. Fetch it again.", "setup")
    return path.absolute()


def _from_hub(repository: str, name: str) -> Path:
    if found := download.on_disk(repository, name):
        return found
    runtimes.require("server")
    with download.writing_to(download.folder_for(repository)):
        return download.on_disk(repository, name) or download.download(repository, name)
