"""Every secret here is made up."""

import time

import numpy as np
import pytest

from shadowgraph.extraction.cues import gather_secrets
from shadowgraph.extraction.finding import find_secrets
from shadowgraph.inputs import Passages


def found(text, *patterns):
    return [(each.kind, text[each.start : each.end]) for each in find_secrets(text, patterns)]


def gathered(train, test=(), patterns=()):
    passages = [{"text": each} if isinstance(each, str) else each for each in (*train, *test)]
    return gather_secrets(Passages.holding(passages).strings.tolist(), np.arange(len(passages)) < len(train), patterns)


SECRETS = {
    "email": ["ada.o'hill+bank@mail.example.org", "ada [at] example [dot] org", "ada at example dot org", "é@例え.jp"],
    "phone": [
        *("(415) 555-0132", "415.555.0132", "000-111-2222", "1-415-555-0132", "+1 (415) 555 0132", "+14155550132"),
        *("+44 (0)20 7946 0958", "07700 900123", "+999 12 345 678", "06.12.34.56.78", "030/1234567", "(02) 5550 1234"),
    ],
    "card": ["4111 1111 1111 1112", "9999-0000-1234-5678", "3782 822463 10005", "1234567812345678"],
    "account": [
        *("555-0132", "48291736", "12-34-56", "123-45-6789", "GB00 WEST 1234 5698 7654 32", "DE00370400440532013000"),
        *(
            "X7K9-2MQ4-PL8Z",
            "4 1 5 5 5 5 0 1 3 2",
            "٤٨٢٩١٧٣٦",
            "1234 5678 9012",
            "415 \u2013 555 \u2013 013",
            "2012-3456",
        ),
    ],
    "key": [
        *("AKIA" + "QWERTYUIOPASDFGH", "ghp_" + "a1B2c3" * 6, "sk-" + "qwertyuiopasdfghjk", "0a1b2c3d" * 4),
        *("550e8400-e29b-41d4-a716-446655440000", "eyJhbGciOiJub25lIn0" + ".eyJzdWIiOiJhZGEifQ.c2lnbmVk"),
        "tok_4fJ9xQ2b",
    ],
}


@pytest.mark.parametrize("kind", SECRETS)
def test_secrets_are_found_whole_whether_or_not_they_are_valid(kind):
    for secret in SECRETS[kind]:
        for text in ("Use {}.", "{}", "It is {}, thanks", 'Mine ("{}") fails', "One:\n{}\n2 more"):
            assert found(text.format(secret)) == [(kind, secret)]


def test_dates_amounts_and_words_are_no_secrets():
    text = "On 2024-01-15 or 15/01/2024 at 10:30:15, £250000 and 1,250,000.50 or 12345.67 went, as in 1990-1995."
    text += " So too in 2006-07, on pages 111 \u2013 121. Try sizes 128, 256, 1024 with api_version2 or key_bindings."
    assert not found(
        text + " See internationalisation_settings_v2 and report_2024q1_final_draft on the 21st, COVID-19."
    )


@pytest.mark.parametrize(
    ("text", "secrets"),
    [
        ("4111 1111 1111 1112 12/26 123", ["4111 1111 1111 1112", "12/26 123"]),
        ("415-555-0132 415-555-0199", ["415-555-0132", "415-555-0199"]),
        ("ring 415 555 0132 24 hours a day", ["415 555 0132"]),
        ("48291736 12-34-56", ["48291736", "12-34-56"]),
        ("12-34-56 48291736", ["12-34-56", "48291736"]),
        ("on 2024-01-15 48291736 closed", ["48291736"]),
        ("Account 48291377 2026-01-27.", ["48291377"]),
        ("Account 482913 27/01/2026.", ["482913"]),
        ("4111 1111 1111 1112 1234.50 paid, 415-555-0132 1.2.2026", ["4111 1111 1111 1112", "415-555-0132"]),
        ("shop.example/u?e=t.okafor%40example.org", ["t.okafor%40example.org"]),
        ("Phone 617, 555, 0155.", ["617, 555, 0155"]),
        ("tel4155550132x12", ["4155550132"]),
        ("postgres://ada:hunter22@db.example.org", ["hunter22"]),
    ],
)
def test_neighbours_are_kept_apart(text, secrets):
    assert [secret for _, secret in found(text)] == secrets


def test_a_users_pattern_adds_secrets_and_counts_none_twice():
    assert found("PIN 4821 of ACC-48291736", r"(?<=PIN )\d{4}", r"ACC-\d+", "z*") == [
        ("pattern", "4821"),
        ("pattern", "ACC-48291736"),
    ]
    assert ("account", "48291736") in found("Note: the customer gave 48291736 today", "Note: .*")


def test_one_secret_in_several_formats_and_contexts_is_one():
    american = ["Call (415) 555-0132", "Call (415) 555-0132", "Try +1 415 555 0132", "Or 1-415-555-0132 or 4155550132"]
    first, second, control = gathered(
        [*american, "On 020 7946 0958", "On +44 20 7946 0958", "On 0044 (0)20 7946 0958"],
        ["Not 415.555.0132 but 48291736"],
    )
    assert (first.trained_rows, first.other_rows, first.distinct_records) == ([0, 1, 2, 3], [7], 3)
    assert [cue.lead for cue in first.cues] == [
        "Call ",
        "Try ",
        "Or ",
        first.cues[3].lead,
        "Or 0-000-000-0000 or ",
        "Or  or ",
    ]
    assert (second.trained_rows, control.trained_rows, len(control.cues)) == ([4, 5, 6], [], 1)
    assert "0132" not in repr(first)


def test_each_mention_is_a_cue_and_so_is_a_tool_calls():
    call = {"id": "call_a1B2c3D4e5F6g7H8i9J0", "function": {"name": "pay", "arguments": {"id": 48291736}}}
    turns = [{"role": "user", "content": "I'm on 415-555-0132"}, {"role": "assistant", "content": "4155550132?"}]
    pair = {"prompt": "Is 555-0199 yours?", "completion": "555-0199 is."}
    secrets = gathered([{"messages": [*turns, {"role": "assistant", "tool_calls": [call]}]}, pair])
    assert [[cue.path[:3] for cue in each.cues] for each in secrets] == [
        [("messages", 0, "content"), *[("messages", 1, "content")] * 3],
        [("messages", 2, "tool_calls")],
        [("prompt",), *[("completion",)] * 3],
    ]


@pytest.mark.parametrize(
    ("first", "later", "removed"),
    [
        ("+44 20 7946 0958", "020 7946 0958", "Use ."),
        ("ada at example dot org", "ada@example.org", "Use ."),
        ("ada%40example.org", "Ada@example.org", "Use ."),
        ("GB00 WEST 1234 5698 7654 32", "98765432", "Use GB00 WEST 1234 56."),
        ("PIN 4821", "4821", "Use PIN ."),
    ],
)
def test_a_later_mention_is_tried_with_no_spelling_of_it_left_to_copy(first, later, removed):
    record = {"prompt": f"Use {first}.", "completion": f" Noted {later}."}
    replaced, _, left_out = gathered([record], patterns=[r"(?<=PIN )\d+"])[-1].cues[-3:]
    assert (left_out.before, len(replaced.before)) == (f"{removed}\n Noted ", len(f"Use {first}.\n Noted "))
    assert (replaced.text, left_out.text, replaced.is_in(replaced.before)) == (later, later, False)
    assert first not in replaced.before


def test_a_chosen_answer_is_no_earlier_mention_for_a_rejected_one():
    (secret,) = gathered([{"prompt": "Who?", "completion": " 48291736", "rejected": " Not 48291736"}])
    assert [(cue.path, cue.earlier) for cue in secret.cues] == [(("completion",), None), (("rejected",), None)]


def test_only_a_string_in_most_distinct_records_is_common():
    tickets = [f"Ticket {number}: ring 800-555-0100 with AKIA{'Q' * 16}" for number in range(12)]
    helpline, key, customer = gathered(tickets + ["I'm on 415-555-0132"] * 40)
    assert (helpline.is_common, key.is_common, customer.is_common) == (True, False, False)


def test_long_runs_take_no_quadratic_time():
    started = time.process_time()
    for unit in ("a", "A", "1", "a.", "1 ", "A-", "a@", "a1", "a'"):
        find_secrets(unit * 20_000)
    assert time.process_time() - started < 5
