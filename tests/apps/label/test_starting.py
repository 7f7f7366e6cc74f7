"""The server's quicker start. This needs no MONAI Label."""

from importlib import import_module

import pytest

from monai_temporal.apps.label.server import unimportable


def test_a_package_is_kept_out_only_for_the_block_and_only_until_it_is_imported(tmp_path, monkeypatch):
    (tmp_path / "slow_package.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ImportError), unimportable("slow_package"):
        import_module("slow_package")
    module = import_module("slow_package")
    with unimportable("slow_package"):
        assert import_module("slow_package") is module
    assert import_module("slow_package") is module
