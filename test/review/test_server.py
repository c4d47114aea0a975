"""The marks file, and what the server answers."""

import errno
import json
import os
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import ndimage

from cspca.errors import CspcaError, InputError
from cspca.imaging.geometry import Geometry, Region
from cspca.review.app import review_app
from cspca.review.core import core_of
from cspca.review.marks import marks_files, read_marks
from cspca.review.saving import MarksStore
from cspca.review.server import ReviewServer
from cspca.review.work import Work
from cspca.writers.report.extent import Extent
from findings import LEFT_BEHIND


def client_of(results, *, hide_candidates=False):
    work = Work(store=MarksStore(results), hide_candidates=hide_candidates)
    return review_app(work, secret="secret", hosts={"localhost"}).test_client()


@pytest.fixture
def client(results):
    return client_of(results)


@pytest.fixture
def opened(client):
    return client.get("/secret/exams/two").json


def send(client, opened, edit_id, *, hidden=False, headers=None, **change):
    edit = {"id": edit_id, "candidates_hidden": hidden, **change}
    return client.post("/secret/marks", json={"exam": opened["marks"]["exam"], "edits": [edit]}, headers=headers)


def dot(point=(1, 2, 3)):
    return {"kind": "stroke", "scan": "adc", "points_mm": [list(point)]}


def saved(results):
    (path,) = marks_files(results)
    return read_marks(path)


def test_an_accepted_candidate_is_a_scribble_in_its_core_and_a_rejected_one_is_benign(
    client, opened, results, prediction
):
    first, second = (proposal["mark"] for proposal in opened["proposals"])
    send(client, opened, "1", marks={"a": first, "b": second | {"kind": "rejected"}}, status="positive")
    marks, grid = saved(results), prediction.geometry
    lesion, other = (lesion.region.dense(grid.shape) for lesion in prediction.lesions)
    (accepted,) = marks.scribbles
    core = accepted.core.on(grid).dense(grid.shape)
    assert 0.05 < core.sum() / lesion.sum() < 0.35
    assert ndimage.binary_erosion(lesion, np.ones((1, 3, 3)))[core].all()
    assert accepted.proposed_by == prediction.model.digest
    assert np.array_equal(marks.benign_on(grid).dense(grid.shape), other)
    assert marks.exam.matches(prediction.exam.voxel_hash(), grid)


def test_a_candidate_that_bends_is_still_one_scribble():
    grid = Geometry((60, 20, 3), (0.5, 0.5, 3.0), (0, 0, 0), (1, 0, 0, 0, 1, 0, 0, 0, 1))
    mask = np.zeros(grid.shape, bool)
    mask[:, 8:12] = mask[0, 2:18, :16] = mask[1:, 1:19, 42:] = True
    core = core_of(Extent.of(Region.of(mask), grid)).on(grid).dense(grid.shape)
    assert core.any(axis=(1, 2)).tolist() == [False, True, True]


def test_a_rejected_candidate_that_was_drawn_in_is_not_benign(client, opened, results, prediction):
    rejected = opened["proposals"][0]["mark"] | {"kind": "rejected"}
    send(client, opened, "1", marks={"a": rejected, "b": dot(prediction.geometry.centre + LEFT_BEHIND)})
    assert saved(results).benign_on(prediction.geometry).voxels == 0


def test_a_status_that_the_marks_contradict_is_unfinished(client, opened):
    assert send(client, opened, "1", status="positive").json["status"] == "unfinished"
    assert send(client, opened, "2", status="clear").json["status"] == "clear"
    assert send(client, opened, "3", marks={"a": dot()}).json["status"] == "unfinished"
    assert send(client, opened, "4", status="clear").json["marks"].keys() == {"a"}
    assert send(client, opened, "5", status="positive").json["status"] == "positive"
    assert send(client, opened, "6", marks={"a": None}).json["status"] == "unfinished"


def test_an_edit_that_comes_again_changes_nothing(client, opened):
    send(client, opened, "1", marks={"a": dot()})
    send(client, opened, "2", marks={"a": None})
    assert send(client, opened, "1", marks={"a": dot()}).json["marks"] == {}


def test_two_servers_on_one_folder_lose_no_edit(opened, results):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: send(client_of(results), opened, name, marks={name: dot()}), "abcdefgh"))
    assert sorted(saved(results).marks) == list("abcdefgh")


def test_a_full_disk_is_reported_and_leaves_the_file_whole(client, opened, results, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    send(client, opened, "1", marks={"a": dot()})
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert "No space left" in send(client, opened, "2", marks={"b": dot()}).text
    assert saved(results).marks.keys() == {"a"}
    assert send(client, opened, "2", marks={"b": dot()}).json["marks"].keys() == {"a", "b"}


@pytest.mark.parametrize("change", [{"format_version": 2}, {"status": "clear"}, {"marks": {"a": {"kind": "box"}}}])
def test_a_file_that_cannot_be_read_is_named_and_never_replaced(client, opened, results, change):
    send(client, opened, "1", marks={"a": dot()})
    (path,) = marks_files(results)
    path.write_text(content := json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(InputError, match=path.name):
        read_marks(path)
    assert path.name in client.get("/secret/exams/two").text
    assert send(client, opened, "2", status="skipped").status_code == 409
    assert {"case": "two", "status": "unreadable"} in client.get("/secret/exams").json["tasks"]
    assert path.read_text() == content


def test_hidden_candidates_never_reach_the_page_and_one_sighted_edit_is_on_record(client, results):
    blind = client_of(results, hide_candidates=True)
    assert [task["case"] for task in client.get("/secret/exams").json["tasks"]] == ["one", "two", "none"]
    assert [task["case"] for task in blind.get("/secret/exams").json["tasks"]] == ["none", "one", "two"]
    opened = blind.get("/secret/exams/two").json
    assert opened["view"] == blind.get("/secret/exams/none").json["view"]
    assert opened["proposals"] == []
    flags = [
        send(blind, opened, f"{n}", hidden=hidden).json["candidates_hidden"]
        for n, hidden in enumerate([True, False, True])
    ]
    assert flags == [True, False, False]


def test_only_its_own_page_is_answered(client, opened, results):
    assert client.get("/secret/").status_code == 200
    assert {client.get(path).status_code for path in ("/", "/exams", "/other/", "/sécret/exams")} == {403}
    assert client.get("/secret/", headers={"Host": "other.example"}).status_code == 403
    for origin in ("http://other.example", "http://localhost:1", "null"):
        assert send(client, opened, "1", status="clear", headers={"Origin": origin}).status_code == 403
    assert not marks_files(results)


def test_nothing_outside_the_folder_is_read_or_written(client, opened, results):
    outside = shutil.move(results / "one", results.parent / "outside")
    shutil.copy(outside / "viewer.json", results.parent)
    (results / "link").symlink_to(outside)
    assert client.get("/secret/exams").json["left_out"] == ["link"]
    for path in ("exams/link", "exams/..", "exams/..%2Foutside", "exams/a%00", f"exams/{'a' * 300}", "two/result.json"):
        assert client.get(f"/secret/{path}").status_code in (404, 409), path
    opened["marks"]["exam"]["case"] = "../../escaped"
    assert send(client, opened, "1", status="clear").status_code == 400
    assert not list(results.parent.rglob("*escaped*"))


def test_what_cannot_be_reviewed_is_refused_in_a_sentence(results):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(CspcaError, match="choose another --port"):
        ReviewServer.listen(str(results), port=taken.getsockname()[1])
    with pytest.raises(CspcaError, match="holds no results"):
        ReviewServer.listen(results / "two")
    for path in results.glob("*/viewer.json"):
        path.unlink()
    with pytest.raises(CspcaError, match="run cspca predict again"):
        ReviewServer.listen(results)
