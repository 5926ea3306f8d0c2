"""Every extra imports, and one that does not says why."""

import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from motiwlib.errors import MotiwError, import_extra

EXTRAS = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]["optional-dependencies"]
PACKAGES = [(extra, Requirement(line).name) for extra, lines in EXTRAS.items() if extra != "dev" for line in lines]


@pytest.mark.parametrize(("extra", "package"), PACKAGES)
def test_what_an_extra_installs_can_be_imported(extra, package):
    try:
        metadata.version(package)
    except metadata.PackageNotFoundError:
        pytest.skip(f"needs the {extra} extra")
    import_extra(package.replace("-", "_"), extra)


def test_a_broken_package_is_told_from_a_missing_one(tmp_path, monkeypatch):
    (tmp_path / "clashing.py").write_text("from json import RemovedName")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(MotiwError, match=r"fails to load.*RemovedName.*\[bioio\]"):
        import_extra("clashing", "bioio")
    with pytest.raises(MotiwError, match=r"needs the absent package\. In"):
        import_extra("absent", "bioio")
