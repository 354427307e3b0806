"""The budget against simulated servers, in simulated time."""

import heapq
import math
import random

import pytest

from shadowgraph.errors import AuditError
from shadowgraph.practice.rules import SlidingLimit
from shadowgraph.remote.limits import Limits, Quota, read_limits
from shadowgraph.remote.rate import Attempt, Outcome, RateBudget
from tests.support import most_in_any_period


def always_answers(now):
    return Outcome.ANSWERED, Limits()


def limited_to(rate, announced):
    limit = SlidingLimit(rate)

    def server(now):
        admitted = limit.admit(now)
        headers = {k.lower(): v for k, v in limit.headers(now, admitted).items() if k in announced}
        return Outcome.ANSWERED if admitted else Outcome.THROTTLED, read_limits(headers)

    return server


def simulate(rate, server, seconds, delay=lambda rng: 0.002, retries=10):
    """Returns each request's time of arrival and outcome. `delay` is each way's."""
    budget, rng = RateBudget(rate, retries, longest_pause=3600), random.Random(0)
    now, events, arrivals = 0.0, [], []
    while now < seconds:
        if not events or budget.earliest() < events[0][0]:
            budget.check_wait(now)
            now = max(now, budget.earliest())
            heapq.heappush(events, (now + delay(rng), budget.grant(now), now, None))
            continue
        now, permit, sent, reply = heapq.heappop(events)
        if reply is None:
            reply = server(now)
            arrivals.append((now, reply[0]))
            heapq.heappush(events, (now + delay(rng), permit, sent, reply))
        else:
            budget.settle(permit, Attempt(reply[0], "HTTP 503", reply[1], now - sent), now)
    return arrivals


def times(arrivals, outcome=None):
    return [when for when, each in arrivals if outcome in (None, each)]


@pytest.mark.parametrize("rate", [1, 7, 200])
@pytest.mark.parametrize(
    "delay",
    [
        lambda rng: 0.002,
        lambda rng: 0.2,
        lambda rng: 0.001 + rng.expovariate(100) + 0.3 * (rng.random() < 0.02),
    ],
    ids=["near", "far", "jittery"],
)
def test_the_server_never_sees_more_than_the_rate_and_sees_most_of_it(rate, delay):
    arrivals = times(simulate(rate, always_answers, 30, delay))
    assert most_in_any_period(arrivals) <= rate
    assert len(arrivals) >= 0.9 * rate * 30


def test_a_rate_below_one_spaces_requests_out():
    assert most_in_any_period(times(simulate(0.25, always_answers, 60)), 4) == 1


def test_retries_are_charged_to_the_same_budget():
    rng = random.Random(1)
    arrivals = simulate(50, lambda now: (Outcome.FAILED if rng.random() < 0.1 else Outcome.ANSWERED, Limits()), 20)
    assert len(times(arrivals, Outcome.FAILED)) > 50
    assert most_in_any_period(times(arrivals)) <= 50


@pytest.mark.parametrize("announced", [["RateLimit-Policy"], ["RateLimit"], ["RateLimit", "RateLimit-Policy"]])
def test_an_announced_limit_below_the_users_rate_is_never_crossed(announced):
    arrivals = simulate(200, limited_to(20, announced), 30)
    assert not times(arrivals, Outcome.THROTTLED)
    assert len(arrivals) > 0.7 * 20 * 30


def test_an_announced_limit_above_the_users_rate_does_not_raise_it():
    assert most_in_any_period(times(simulate(10, limited_to(500, ["RateLimit", "RateLimit-Policy"]), 10))) == 10


@pytest.mark.parametrize("announced", [[], ["Retry-After"]])
def test_an_unannounced_limit_is_found_by_slowing_down(announced):
    arrivals = simulate(200, limited_to(20, announced), 120)
    assert len(times(arrivals, Outcome.THROTTLED)) < 0.03 * len(arrivals)
    assert len(times(arrivals, Outcome.ANSWERED)) > 0.55 * 20 * 120


@pytest.mark.parametrize("limits", [Limits(retry_after=5), Limits(remaining=(Quota(0, 5),))])
def test_nothing_is_sent_during_a_pause_and_no_burst_follows(limits):
    pause = [(Outcome.THROTTLED, limits)]
    arrivals = simulate(100, lambda now: pause.pop() if now > 2 and pause else always_answers(now), 10)
    (told,) = times(arrivals, Outcome.THROTTLED)
    later = [when for when in times(arrivals) if when > told + 0.005]
    assert told + 5 < later[0] < told + 5.1
    assert most_in_any_period(later, 0.1) <= 11


@pytest.mark.parametrize("outcome", [Outcome.FAILED, Outcome.THROTTLED])
def test_retries_are_bounded(outcome):
    seen = []
    with pytest.raises(AuditError, match="after 4 retries in a row: HTTP 503"):
        simulate(100, lambda now: seen.append(now) or (outcome, Limits()), math.inf, retries=4)
    assert len(seen) == 5


def times_of_asking(budget, starts_at):
    """Up to the first answer."""
    now, asked = 0.0, []
    while now < starts_at:
        now = max(now, budget.earliest())
        asked.append(now)
        outcome = Outcome.FAILED if now < starts_at else Outcome.ANSWERED
        budget.settle(budget.grant(now), Attempt(outcome, "HTTP 503", Limits(), may_be_starting=now < starts_at), now)
    return asked


def test_a_slow_start_is_waited_for_once_with_few_requests_and_not_for_ever():
    budget = RateBudget(100, 10, 3600, startup_seconds=600)
    asked = times_of_asking(budget, starts_at=300)
    assert (300 <= asked[-1] <= 315, len(asked) < 35, budget.rate) == (True, True, 100)
    with pytest.raises(AuditError, match="after 10 retries"):
        times_of_asking(budget, starts_at=500)
    with pytest.raises(AuditError, match=r"HTTP 503.*raise startup_timeout"):
        times_of_asking(RateBudget(100, 10, 3600, startup_seconds=600), starts_at=700)


def test_a_pause_of_a_day_ends_the_run_rather_than_being_cut_short():
    with pytest.raises(AuditError, match=r"no request for 24\.0 h"):
        simulate(10, lambda now: (Outcome.THROTTLED, Limits(retry_after=86400)), 10)


def test_a_copy_that_takes_over_keeps_the_pause_and_charges_what_it_may_have_missed():
    budget, daily = RateBudget(10, 10, 1e6), Limits(policies=(Quota(12, 86400),))
    budget.settle(budget.grant(0), Attempt(Outcome.ANSWERED, "", daily, 0.01), 0.01)
    busy = budget.copy()
    assert busy.take_over(copied=0.1, ended=1.1) == 11
    assert busy.earliest() > 86000

    budget.settle(budget.grant(0.1), Attempt(Outcome.THROTTLED, "", Limits(retry_after=500), 0.01), 0.11)
    paused = budget.copy()
    assert paused.take_over(copied=0.2, ended=1.2) == 0
    paused.cool_down(1.3)
    assert paused.earliest() == pytest.approx(500.11)
    paused.grant(501)
    assert paused.earliest() == math.inf  # One request at a time, until the target has answered again.
