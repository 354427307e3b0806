import pytest

from shadowgraph.remote.limits import Limits, Quota, read_limits

NOW = {"date": "Thu, 01 Jan 2026 00:00:00 GMT"}
EPOCH = 1767225600


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"retry-after": "7"}, Limits(retry_after=7)),
        ({"retry-after": "Thu, 01 Jan 2026 00:00:30 GMT"}, Limits(retry_after=30)),
        ({"retry-after": "Wed, 31 Dec 2025 00:00:00 GMT"}, Limits(retry_after=0)),
        ({"ratelimit": '"default";r=50;t=30'}, Limits(remaining=(Quota(50, 30),))),
        ({"ratelimit": '"a";r=5;t=1, "b";r=0;t=60'}, Limits(remaining=(Quota(5, 1), Quota(0, 60)))),
        ({"ratelimit": "limit=10, remaining=3, reset=4"}, Limits(remaining=(Quota(3, 4),))),
        ({"ratelimit-remaining": "0", "ratelimit-reset": "9"}, Limits(remaining=(Quota(0, 9),))),
        (
            {"x-ratelimit-remaining": "1", "x-ratelimit-reset": f"{EPOCH + 12}"},
            Limits(remaining=(Quota(1, 12),)),
        ),
        (
            {"x-ratelimit-remaining": "1", "x-ratelimit-reset": f"{EPOCH + 12}000"},
            Limits(remaining=(Quota(1, 12),)),
        ),
        ({"ratelimit-policy": '"default";q=100;w=10'}, Limits(policies=(Quota(100, 10),))),
        ({"ratelimit-policy": "10;w=1, 1000;w=3600"}, Limits(policies=(Quota(10, 1), Quota(1000, 3600)))),
        ({"retry-after": "soon", "ratelimit": "r=.;t=", "ratelimit-policy": "q=0;w=0"}, Limits()),
        ({"retry-after": "nan", "x-ratelimit-remaining": "-1"}, Limits()),
    ],
)
def test_headers_are_read_against_the_servers_clock(headers, expected):
    assert read_limits(NOW | headers) == expected
