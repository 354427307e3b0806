import base64
import csv
import io
import re
import time
from http import HTTPStatus

import pytest
import requests

from shadowgraph.errors import AuditError, InputError
from shadowgraph.practice.rules import Judge
from shadowgraph.practice.server import PracticeTarget, ServerSettings, serving
from shadowgraph.remote import submission
from shadowgraph.remote.submit import submit
from tests.support import made_up_model

MODEL = made_up_model(100)
MEMBERS, OTHERS = MODEL.ids[::2], MODEL.ids[1::2]


@pytest.fixture
def api():
    with serving(PracticeTarget(MODEL, ServerSettings(rate=0.1, submission_ids=20)).app()) as address:
        yield f"{address}/api/me"


def test_it_speaks_the_puzzles_wire_format_within_its_limit(api):
    first, second = requests.get(f"{api}/prediction"), requests.get(f"{api}/prediction")
    assert set(first.json()) == {"image", "objectid", "prediction"}
    assert base64.b64decode(first.json()["image"]).startswith(b"\x89PNG")
    assert first.headers["RateLimit-Policy"] == '"default";q=1;w=10'
    assert (second.status_code, set(second.json())) == (429, {"message"})
    assert 0 < int(second.headers["Retry-After"]) <= 10


def test_an_oversized_or_malformed_submission_is_refused(api):
    assert requests.post(f"{api}/submission", files={"csv": b"0" * 140_000}).status_code == 413
    assert requests.post(f"{api}/submission", data={"csv": "text"}).status_code == 400


def test_the_judge_passes_85_percent_and_takes_one_valid_submission_in_five_minutes():
    judge = Judge(dict(zip(MODEL.ids, MODEL.members.tolist(), strict=True)), ids_wanted=20)

    def send(ids, now):
        return judge.judge("me", ",".join(ids).encode(), now)

    for invalid in (MEMBERS[:19], MEMBERS[:1] * 20, [*MEMBERS[:19], "unknown"]):
        assert send(invalid, 0)[0] == HTTPStatus.BAD_REQUEST
    assert send(MEMBERS[:16] + OTHERS[:4], 0)[1]["passed"] is False
    assert send(MEMBERS[:20], 299)[0] == HTTPStatus.TOO_MANY_REQUESTS
    assert send(MEMBERS[:17] + OTHERS[:3], 300)[1]["passed"] is True


def test_submit_waits_out_the_five_minutes_after_a_valid_post_only(api, store, monkeypatch):
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    with pytest.raises(AuditError, match="20 different ids"):
        submit(store, submission.to_csv(MEMBERS[:3]), f"{api}/submission")
    assert submit(store, submission.to_csv(MEMBERS[:20]), f"{api}/submission")["right"] == 20
    assert waits == []
    with pytest.raises(AuditError, match="429"):  # The test did not really wait.
        submit(store, submission.to_csv(MEMBERS[:20]), f"{api}/submission")
    assert waits == [pytest.approx(295, abs=5)]


def test_an_oversized_submission_is_never_sent():
    with pytest.raises(InputError, match="limit is 128,000"):
        submission.for_judge(submission.to_csv([f"{number:010x}" for number in range(12_000)]))


def test_an_id_like_a_formula_is_text_in_the_file_and_exact_for_the_judge():
    file = submission.to_csv(["=1+1", "007", "'-2", "'a"])
    assert file == b"'=1+1,007,''-2,'a"
    assert submission.for_judge(file) == b"=1+1,007,'-2,'a"


@pytest.mark.parametrize("id_", ["x\n=1+39", "x\r\n@a", "x\r+1", "x;=1", "x\t=1", " =1", 'x\n"=1', "x,=1", "x\n'=1"])
def test_no_separator_within_an_id_starts_a_formula(id_):
    file = submission.to_csv(["a", id_, "b"])
    assert not any(piece.lstrip('" ').startswith(tuple("=+-@")) for piece in re.split(r"[,;\t\r\n]", file.decode()))
    assert [len(row) for row in csv.reader(io.StringIO(file.decode(), newline=""))] == [3]
    assert submission.from_csv(file) == ["a", id_, "b"]
