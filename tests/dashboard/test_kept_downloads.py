"""A download outlasts the redrawing of other visitors' pages."""

from pathlib import PurePosixPath

import pytest
from streamlit.runtime.media_file_manager import MediaFileManager
from streamlit.runtime.memory_media_file_storage import MemoryMediaFileStorage

from benchfleet.dashboard import downloads


@pytest.mark.parametrize(("seconds", "is_kept"), [(3600, True), (0, False)])
def test_a_download_is_kept_until_two_sweeps_are_due(monkeypatch, seconds, is_kept):
    monkeypatch.setattr(downloads, "_SWEEP_SECONDS", seconds)
    files = MediaFileManager(storage := MemoryMediaFileStorage("/media"))
    downloads.sweep_seldom(files)
    address = files.execute_deferred(files.add_deferred(lambda: "a,b", "text/csv", "1", "a.csv"))
    for _ in range(3):
        files.remove_orphaned_files()
    assert (PurePosixPath(address).stem in storage._files_by_id) == is_kept
