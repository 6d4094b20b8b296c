"""What a forked worker must not share with its parent."""

import ctypes.util
import tempfile
import zipfile

import numpy as np
import pytest

from paddle_collate import DataLoader
from support import Made, flat, linux_only, run, script

pytestmark = linux_only
RECORDS = [bytes([i % 251]) * 9000 for i in range(600)]


def opened(how, folder):
    if how == "deleted":
        file = tempfile.TemporaryFile()  # noqa: SIM115
        file.write(b"".join(RECORDS))
        file.flush()
        return file
    (folder / "records").write_bytes(b"".join(RECORDS))
    return (folder / "records").open("rb", buffering=0 if how == "raw" else -1)


@pytest.mark.parametrize("how", ["buffered", "raw", "deleted"])
def test_each_worker_seeks_for_itself(how, tmp_path):
    with opened(how, tmp_path) as file:
        file.seek(0), file.read(1)

        def read(index):
            file.seek(9000 * index)
            return file.read(9000) == RECORDS[index]

        assert flat(DataLoader(Made(600, read), num_workers=2, shuffle=True)) == [True] * 600
        assert file.tell() == 1


def test_a_zip(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for index, record in enumerate(RECORDS):
            archive.writestr(str(index), record)
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        data = Made(600, lambda i: archive.read(str(i)))
        assert [batch[0] for batch in DataLoader(data, num_workers=2)] == RECORDS


def test_a_log_keeps_its_common_offset(tmp_path):
    with (tmp_path / "log").open("wb", buffering=0) as log:
        assert np.sum(flat(DataLoader(Made(99, lambda _: log.write(b"x")), num_workers=2))) == 99
    assert (tmp_path / "log").read_bytes() == b"x" * 99


@pytest.mark.skipif(not ctypes.util.find_library("gomp"), reason="needs GNU OpenMP")
def test_a_dataset_uses_openmp_as_the_parent_did(tmp_path):
    source = """
        import ctypes
        from paddle_collate import DataLoader

        openmp = ctypes.CDLL("libgomp.so.1")
        openmp.omp_set_num_threads(4)

        def team_size(_):
            members = []
            work = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(members.append)
            openmp.GOMP_parallel(work, None, 0, 0)
            return len(members)

        loader = DataLoader(range(2), num_workers=2, timeout=60, collate_fn=team_size)
        print(team_size(0), list(loader), team_size(0))
    """
    assert run(script(tmp_path, source)).stdout.strip() == "4 [1, 1] 4"


def test_workers_use_opencv_after_the_parent_has_used_its_threads(tmp_path):
    pytest.importorskip("cv2")
    source = """
        import cv2, numpy as np
        from paddle_collate import DataLoader

        cv2.setNumThreads(4)
        resize = lambda _: len(cv2.resize(np.zeros((3000, 3000, 3), np.uint8), (2000, 2000)))
        print(resize(0), list(DataLoader(range(2), num_workers=2, timeout=60, collate_fn=resize)))
    """
    assert run(script(tmp_path, source)).stdout.strip() == "2000 [2000, 2000]"
