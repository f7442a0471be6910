"""`toolkit handout`: pack this installed copy as a wheel with no solutions or hidden cases."""

import base64
import csv
import hashlib
import io
import zipfile
from collections.abc import Iterator
from importlib.metadata import distribution
from pathlib import Path

import toolkit
from toolkit.course.exercises import HIDDEN
from toolkit.paths import DATA, NOTEBOOKS
from toolkit.util.files import write_whole

_WHEEL = "Wheel-Version: 1.0\nGenerator: toolkit\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def handout(folder: Path) -> Path:
    """Write the wheel into a folder, and give its path."""
    # With a version of its own, pip replaces a full copy with it.
    version, installed = f"{toolkit.__version__}+handout", distribution("toolkit-lab")
    about, files = f"toolkit_lab-{version}.dist-info", dict(_package_files())
    metadata = str(installed.read_text("METADATA"))
    texts = {
        "METADATA": metadata.replace(
            f"\nVersion: {installed.version}\n", f"\nVersion: {version}\n"
        ),
        "WHEEL": _WHEEL,
        "entry_points.txt": str(installed.read_text("entry_points.txt")),
        "licenses/LICENSE": str(installed.read_text("licenses/LICENSE")),
    }
    files |= {f"{about}/{name}": text.encode() for name, text in texts.items()}
    record = io.StringIO()
    rows = [(name, f"sha256={_digest(content)}", len(content)) for name, content in files.items()]
    csv.writer(record).writerows([*rows, (f"{about}/RECORD", "", "")])
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, content in {**files, f"{about}/RECORD": record.getvalue().encode()}.items():
            wheel.writestr(name, content)
    target = folder.expanduser() / f"toolkit_lab-{version}-py3-none-any.whl"
    write_whole(target, [packed.getvalue()])
    target.chmod(0o644)
    return target


def _package_files() -> Iterator[tuple[str, bytes]]:
    # In a checkout the lessons and data are beside the package, and in a wheel inside it.
    places = {
        Path(toolkit.__file__).parent: "toolkit",
        DATA: "toolkit/_files/data",
        NOTEBOOKS: "toolkit/_files/notebooks",
    }
    for root, place in places.items():
        for path in sorted(filter(Path.is_file, root.rglob("*"))):
            parts = path.relative_to(root).parts
            is_stray = any(part.startswith((".", "__pycache__")) for part in parts)
            if not is_stray and not path.is_relative_to(HIDDEN):
                yield "/".join([place, *parts]), path.read_bytes()


def _digest(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
