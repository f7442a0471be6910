import errno
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download

from tests.models.embedded.tiny import FILES, RELEASE, SHARDS
from toolkit import ModelError
from toolkit.models.embedded import convert, download, weights

PREPARE = """
from tests.models.embedded.tiny import RELEASE
from toolkit.models.embedded import convert, weights
import os
%s
weights.prepare(RELEASE)
"""


def kernel(change=""):
    return subprocess.Popen([sys.executable, "-c", PREPARE % change], cwd=Path(__file__).parents[3])


def left_over():
    folder = weights.path_of(RELEASE).parent
    return sorted(path.suffix for path in folder.iterdir() if path.name != "lock")


def test_first_use_downloads_once_and_later_use_needs_no_network(hub, capsys):
    path = weights.prepare(RELEASE)
    shown = capsys.readouterr().err
    assert (
        "Downloading tests/tiny" in shown and " GB" in shown and "converted as it arrives" in shown
    )
    assert os.environ["HF_HOME"] in str(path)
    assert left_over() == [".gguf", ".json"]
    hub.files.clear()
    assert weights.prepare(RELEASE) == path
    assert len(set(hub.fetched)) == len(hub.fetched)


@pytest.mark.parametrize(("system", "advice"), [("Windows", "Visual C"), ("Linux", "reinstall")])
def test_a_runtime_that_does_not_load_is_named_before_the_download(
    hub, tmp_path, monkeypatch, system, advice
):
    for name in ("onnxruntime", "xllamacpp"):
        (tmp_path / f"{name}.py").write_text("raise ImportError('DLL load failed')", "utf-8")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr("platform.system", lambda: system)
    with pytest.raises(ModelError, match=f"does not load.*DLL load failed.*{advice}"):
        weights.prepare(RELEASE)
    assert not hub.fetched


def cache_all():
    return [hf_hub_download(RELEASE.repository, name, revision=RELEASE.revision) for name in FILES]


def test_files_in_the_hubs_cache_are_used_and_left_alone(hub):
    cached = cache_all()
    hub.fetched.clear()
    weights.prepare(RELEASE)
    assert hub.fetched == []
    assert all(Path(path).exists() for path in cached)


def test_a_damaged_file_in_the_hubs_cache_is_not_converted(hub):
    cached = Path(cache_all()[-1]).resolve()
    cached.chmod(0o600)
    cached.write_bytes(FILES[SHARDS[-1]][:-2] + b"!?")
    hub.fetched.clear()
    weights.prepare(RELEASE)
    assert (SHARDS[-1], 0) in hub.fetched


@pytest.mark.parametrize("pieces", [0, 1, 25])
@pytest.mark.parametrize(
    ("fault", "seen"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "No space"), ModelError)],
)
def test_a_broken_download_goes_on_where_it_stopped(hub, fault, seen, pieces):
    converted, done = convert._converted, []

    def convert_some(*arguments):
        if len(done) == pieces:
            raise fault
        done.append(hub.fetched[-1])
        return converted(*arguments)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(seen):
        patch.setattr(convert, "_converted", convert_some)
        weights.prepare(RELEASE)
    assert left_over() == [".part"]
    with weights.path_of(RELEASE).with_suffix(".part").open("ab") as file:
        file.write(b"half a piece")
    assert weights.prepare(RELEASE).exists()
    assert [hub.fetched.count(piece) for piece in done] == [1] * pieces


def test_the_disk_never_holds_more_than_the_finished_model(hub, monkeypatch):
    sizes, read, folder = [], download.read, weights.path_of(RELEASE).parent

    def measure(*arguments, **options):
        sizes.append(sum(path.stat().st_size for path in folder.iterdir()))
        return read(*arguments, **options)

    monkeypatch.setattr(download, "read", measure)
    assert weights.prepare(RELEASE).stat().st_size >= max(sizes) > 0


def test_a_mirror_that_sends_no_parts_is_named(hub):
    hub.has_ranges = False
    with pytest.raises(ModelError, match="does not send parts"):
        weights.prepare(RELEASE)


def test_a_kernel_killed_while_converting_leaves_no_lock_and_no_half_model(hub):
    assert kernel("convert._converted = lambda *arguments: os._exit(9)").wait() == 9
    assert not weights.path_of(RELEASE).exists()
    weights.prepare(RELEASE)
    assert left_over() == [".gguf", ".json"]


def test_two_kernels_at_once_download_once(hub):
    assert [each.wait() for each in [kernel(), kernel()]] == [0, 0]
    assert len(set(hub.fetched)) == len(hub.fetched)


def test_the_identity_follows_the_weights_and_the_template(monkeypatch):
    identities = {RELEASE.identity, replace(RELEASE, sha256="0" * 64).identity}
    monkeypatch.setattr("toolkit.models.embedded.releases.TEMPLATE", "{{ messages }}")
    assert len(identities | {RELEASE.identity}) == 3


def test_no_network_is_said_plainly(hub):
    hub.close()
    with pytest.raises(ModelError, match=r"could not be downloaded.*HF_ENDPOINT") as caught:
        weights.prepare(RELEASE)
    assert caught.value.kind == "connection"


def test_a_full_disk_is_refused_before_the_download(hub, monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: usage)
    with pytest.raises(ModelError, match=r"the disk has 0.0 GB free.*HF_HOME"):
        weights.prepare(RELEASE)
    assert hub.fetched == []


def test_a_read_only_cache_serves_a_model_but_cannot_take_one(hub):
    def refuse(*arguments, **options):
        raise OSError(errno.EROFS, "Read-only file system")

    with (
        pytest.MonkeyPatch.context() as patch,
        pytest.raises(ModelError, match=r"Read-only.*HF_HOME"),
    ):
        patch.setattr(Path, "mkdir", refuse)
        weights.prepare(RELEASE)
    path = weights.prepare(RELEASE)
    os.utime(path, (0, 0))  # as after being copied to a shared drive
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Path, "mkdir", refuse)
        assert weights.prepare(RELEASE) == path


@pytest.mark.parametrize("suffix", [".gguf", ".json"])
@pytest.mark.parametrize(
    "damage", [lambda data: data[:-99], lambda data: data[:-9] + b"123456789", lambda data: b""]
)
def test_a_damaged_model_is_made_again(hub, capsys, suffix, damage):
    path = weights.prepare(RELEASE)
    whole, damaged = path.read_bytes(), path.with_suffix(suffix)
    damaged.write_bytes(damage(damaged.read_bytes()))
    os.utime(damaged, (1, 1))
    assert weights.prepare(RELEASE).read_bytes() == whole
    assert "is damaged" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "content"),
    [(SHARDS[0], FILES[SHARDS[0]][:-2] + b"!?"), ("config.json", b"<html>")],
    ids=["weights", "page"],
)
def test_other_files_from_a_mirror_are_refused(hub, name, content):
    hub.files[name] = content
    with pytest.raises(ModelError, match="not the expected ones"):
        weights.prepare(RELEASE)
    assert left_over() == []


def test_a_newer_manifest_is_refused(hub):
    weights.prepare(RELEASE).with_suffix(".json").write_text(json.dumps({"version": 2}), "utf-8")
    with pytest.raises(ModelError, match="another version"):
        weights.prepare(RELEASE)


def test_a_gguf_is_fetched_by_name_once(hub):
    hub.files["m.gguf"] = b"GGUF and so on"
    assert weights.find_gguf("owner/repo/m.gguf") == weights.find_gguf("owner/repo/m.gguf")
    assert hub.fetched == [("m.gguf", 0)]
    with pytest.raises(ModelError, match="does not offer owner/repo/other"):
        weights.find_gguf("owner/repo/other.gguf")


@pytest.mark.parametrize(
    "source", ["m.gguf", "owner/repo", "/a/b/m.gguf", "C:/a/m.gguf", "a/b/../m.gguf", "~/a/m.gguf"]
)
def test_a_missing_path_is_not_looked_for_on_the_hub(hub, source):
    with pytest.raises(ModelError, match="There is no file"):
        weights.find_gguf(source)
