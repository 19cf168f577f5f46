import csv
import multiprocessing
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

import vclcli
from tests.kit.commands import wait_for
from vclcli.data.store.prepared import PreparedData
from vclcli.support.errors import UsageError, VclError
from vclcli.tasks.serve.labels import Label, LabelFile
from vclcli.tasks.serve.recordings import Recordings, Stretch


@pytest.fixture
def file(served, tmp_path):
    return LabelFile(tmp_path / "labels.csv", served.recordings)


@pytest.fixture
def hall(footage):
    return lambda start, end, name: Label(Stretch(str(footage / "train/<b>hall.mkv"), start, end), name)


def read_rows(path, **options):
    with path.open(encoding="utf-8-sig", newline="") as lines:
        return list(csv.reader(lines, **options))


def test_prepare_reads_the_labels_as_typed_and_keeps_the_sets_splits(file, hall, footage):
    names = ['fell, "hard"', "l'été; 落ちる", "a-b+c", "train", "# 1", "007"]
    file.change([hall(2 * index, 2 * index + 1.25, name) for index, name in enumerate(names)])
    file.change([Label(Stretch(str(footage / "test/red2.mp4"), 0, 2), "007")])

    manifest = PreparedData.open(vclcli.prepare(footage, splits=file.path).data).manifest
    rows = manifest[manifest["label"] != ""][["label", "start", "end", "split"]].to_numpy().tolist()
    expected = [[name, 2 * index, 2 * index + 1.25, "train"] for index, name in enumerate(names)]
    assert rows == [["007", 0, 2, "test"], *expected]
    assert [label.name for label in LabelFile(file.path, file._recordings).read()] == [*names, "007"]


@pytest.mark.parametrize("name", ["=1+1", " +x", "-x", "@SUM(A1)", "a;=1", 'a,"=1', "a\nb", " ", "a\u202eb"])
def test_a_label_that_would_not_stay_text_is_refused(file, hall, name):
    with pytest.raises(UsageError):
        file.change([hall(0, 1, "fine"), hall(1, 2, name)])
    assert not file.path.exists()


def test_a_name_that_no_list_can_hold_is_refused(served, tmp_path):
    manifest = served.data.manifest[:1].assign(path=None)
    manifest.loc[0, "path"] = "/videos/caf\udce9.mp4"
    recordings = Recordings(replace(served.data, manifest=manifest))
    stretch = recordings.resolve("/videos/caf\\udce9.mp4", None, None)
    with pytest.raises(UsageError, match="Rename the video"):
        LabelFile(tmp_path / "labels.csv", recordings).change([Label(stretch, "a")])


def test_swapping_a_change_undoes_it(file, hall):
    states = [[]]
    changes = []
    for add, remove in [
        ([hall(0, 1, "a"), hall(0, 1, "b"), hall(5, 6, "a")], []),
        ([hall(0, 1, "c")], []),
        ([hall(5, 6, "a")], [hall(9, 10, "absent")]),
        ([hall(5, 7, "a")], [hall(5, 6, "a")]),
    ]:
        changes.append(file.change(add, remove))
        states.append(sorted(file.read()))
    assert states[2] == [hall(0, 1, "c"), hall(5, 6, "a")]
    assert changes[2] == ([], [])
    assert states.pop() == [hall(0, 1, "c"), hall(5, 7, "a")]
    for added, removed in reversed(changes):
        file.change(removed, added)
        assert sorted(file.read()) == states.pop()


def test_a_spreadsheets_edits_are_read_and_kept(file, hall):
    file.change([hall(0, 1, "lost in the edit")])
    file.path.write_text(
        "My falls\r\nLabel;File;Start (s);End (s);Split;Notes\r\n"
        "chuté;train/<b>hall.mkv;1,5;0:04;Test;the cat\r\n;;;;;\r\n"
        "# checked\r\nwalk;elsewhere.mp4;0;1;train;\r\n",
        encoding="cp1252",
    )
    assert file.read() == [hall(1.5, 4, "chuté")]
    file.change([hall(1.5, 4, "fall"), hall(8.125, 9, "été")])
    assert read_rows(file.path, delimiter=";") == [
        ["My falls"],
        ["Label", "File", "Start (s)", "End (s)", "Split", "Notes"],
        ["fall", "train/<b>hall.mkv", "1,5", "0:04", "Test", "the cat"],
        ["# checked", "", "", "", "", ""],
        ["walk", "elsewhere.mp4", "0", "1", "train", ""],
        ["été", hall(8, 9, "").stretch.path, "8,125", "9", "test", ""],
    ]
    assert LabelFile(file.path, file._recordings).read() == [hall(1.5, 4, "fall"), hall(8.125, 9, "été")]


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("path,start,end,label\nred0.mp4,soon,2,a\n", "line 2: the start is 'soon'"),
        ("path,start,end,label\nred0.mp4,2,1,a\n", "not after the start"),
        ("path,start_ms,end_ms,label\nred0.mp4,0,500,a\n", "times in seconds"),
        ("month,cost\nMay,12\n", "need a header"),
    ],
)
def test_a_file_that_cannot_be_read_is_never_replaced(file, hall, text, phrase):
    file.path.write_text(text)
    with pytest.raises(VclError, match=phrase):
        file.change([hall(0, 1, "a")])
    assert file.path.read_text() == text


def test_two_servers_on_one_file_lose_nothing(file, hall, served):
    files = [file, LabelFile(file.path, served.recordings)]
    labels = [hall(start, start + 1, f"class {start}") for start in range(40)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda index: files[index % 2].change([labels[index]]), range(40)))
    assert sorted(files[0].read()) == sorted(files[1].read()) == labels


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_kill_loses_no_label_that_was_confirmed(file, hall):
    context = multiprocessing.get_context("fork")
    confirmed = context.RawValue("i", 0)

    def label_forever():
        while True:
            file.change([hall(0, 1 + confirmed.value / 1000, "a")])
            confirmed.value += 1

    for delay in range(8):
        process, before = context.Process(target=label_forever), confirmed.value
        process.start()
        wait_for(lambda: confirmed.value > before)  # noqa: B023
        time.sleep(delay / 3000)
        process.kill()
        process.join()
        assert len(file.read()) - confirmed.value in (0, 1)
