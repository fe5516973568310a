"""The build backend (PEP 517): runs the ordinary C build and packs what `make install` leaves.

The program goes to the environment's bin/, and the rest of the installed tree below its prefix,
where the program, `man` and bash already look. It uses nothing outside the standard library, so it
works on a cluster that reaches no package index. `configure` takes CC, CFLAGS, PKG_CONFIG_PATH and
the like from the environment, and further arguments from GPUMEM_CONFIGURE_FLAGS.
"""

from __future__ import annotations

import base64
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sysconfig
import tempfile
import zipfile
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
VERSION = re.findall(r"AC_INIT\(\[.*?\], \[(.*?)\]", (SOURCE / "configure.ac").read_text())[0]
STEM = f"gpumem_analyze-{VERSION}"
METADATA = f"""\
Metadata-Version: 2.1
Name: gpumem-analyze
Version: {VERSION}
Summary: Explains GPU memory use from recordings
Requires-Python: >=3.8
Provides-Extra: pandas
Requires-Dist: pandas; extra == "pandas"
Description-Content-Type: text/markdown

{(SOURCE / "README.md").read_text(encoding="utf-8")}"""


def configure(build: Path) -> None:
    if not (SOURCE / "configure").exists():
        subprocess.run(["autoreconf", "--install"], cwd=SOURCE, check=True)
    # The recorder cannot go to lib/, which `pip install --target` leaves out.
    flags = ["--libdir=${exec_prefix}/libexec"]
    flags += shlex.split(os.environ.get("GPUMEM_CONFIGURE_FLAGS", ""))
    subprocess.run([str(SOURCE / "configure"), "--quiet", *flags], cwd=build, check=True)


def make(build: Path, *arguments: str) -> None:
    command = ["make", "--silent", f"-j{os.cpu_count()}", *arguments]
    subprocess.run(command, cwd=build, check=True, stdout=subprocess.DEVNULL)


def files_below(folder: Path, prefix: str) -> dict[str, Path]:
    found = (p for p in sorted(folder.rglob("*")) if p.is_file() and p.suffix != ".pyc")
    return {f"{prefix}/{path.relative_to(folder)}": path for path in found}


def contents(build: Path) -> dict[str, Path]:
    """Builds, and gives the file for each name in the wheel."""
    configure(build)
    make(build, "install-strip", f"DESTDIR={build}/root")
    prefix = build / "root/usr/local"
    program = (prefix / "bin/gpumem-analyze").rename(build / "program")
    files = {
        **files_below(SOURCE / "python/gpumem_analyze", "gpumem_analyze"),
        f"{STEM}.data/scripts/gpumem-analyze": program,
        **files_below(prefix, f"{STEM}.data/data"),
    }
    for path in re.findall(r"^DYGRAPHS_LICENCE = (.+)", (build / "Makefile").read_text(), re.M):
        files[f"{STEM}.dist-info/licenses/dygraphs"] = Path(path)
    if "GPUMEM_WHEEL_LICENCES" in os.environ:  # of the libraries that are linked in
        folder = Path(os.environ["GPUMEM_WHEEL_LICENCES"])
        files.update(files_below(folder, f"{STEM}.dist-info/licenses"))
    return files


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    tag = "py3-none-" + re.sub(r"[-.]", "_", sysconfig.get_platform())
    target = Path(wheel_directory, f"{STEM}-{tag}.whl")
    with tempfile.TemporaryDirectory() as build:
        members = {name: path.read_bytes() for name, path in contents(Path(build)).items()}
    members[f"{STEM}.dist-info/METADATA"] = METADATA.encode()
    members[f"{STEM}.dist-info/WHEEL"] = (
        f"Wheel-Version: 1.0\nGenerator: wheel_backend\nRoot-Is-Purelib: false\nTag: {tag}\n"
    ).encode()
    record = ""
    for name, data in members.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
        record += f"{name},sha256={digest},{len(data)}\n"
    members[f"{STEM}.dist-info/RECORD"] = f"{record}{STEM}.dist-info/RECORD,,\n".encode()
    with zipfile.ZipFile(target, "w") as wheel:
        for name, data in members.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100755 if "/scripts/" in name else 0o100644) << 16
            wheel.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return target.name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    """The tarball of `make dist`, under the name and with the metadata that pip expects."""
    with tempfile.TemporaryDirectory() as build:
        configure(Path(build))
        make(Path(build), "distdir", f"distdir={STEM}")
        Path(build, STEM, "PKG-INFO").write_text(METADATA, encoding="utf-8")
        base = os.path.join(os.path.abspath(sdist_directory), STEM)
        return os.path.basename(shutil.make_archive(base, "gztar", build, STEM))
