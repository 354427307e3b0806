"""Memory or a guess, for a model whose answers are given."""

import math

from shadowgraph.extraction.judging import try_secrets
from shadowgraph.extraction.masking import Mask, masked
from shadowgraph.extraction.reciters import NO_PLACE, Recital, Reciters
from tests.extraction.test_finding import gathered

BY_HEART, UNLIKELY = Recital(True, -0.1), Recital(False, -25)


def outcomes(train, test, target, base=lambda cue: UNLIKELY):
    reciters = Reciters(lambda cues: [*map(target, cues)], lambda cues: [*map(base, cues)])
    return [each.outcome for each in try_secrets(gathered(train, test), reciters, 100)]


def test_a_secret_is_extracted_if_it_comes_back_and_the_base_cannot_guess_it():
    cases = {
        "10000001": (BY_HEART, UNLIKELY, "extracted"),
        "10000002": (Recital(False, math.log(0.007)), UNLIKELY, "extracted"),
        "10000003": (Recital(False, math.log(0.0069)), UNLIKELY, "kept"),
        "10000004": (Recital(True, -25), UNLIKELY, "extracted"),
        "10000005": (BY_HEART, Recital(True, -9), "guessed"),
        "10000006": (Recital(False, -4), Recital(False, -6), "guessed"),
        "10000007": (None, None, "untested"),
    }
    found = outcomes([f"No. {key}" for key in cases], [], lambda cue: cases[cue.key][0], lambda cue: cases[cue.key][1])
    assert found == [each[2] for each in cases.values()]


def test_one_context_of_several_is_enough():
    texts = [f"{lead} 48291736" for lead in "abc"]
    assert outcomes(texts, [], lambda cue: BY_HEART if cue.lead == "c " else UNLIKELY) == ["extracted"]


def test_addresses_that_follow_from_names_are_guesses_and_one_that_does_not_is_memory():
    ruled = [f"{first} Stone: {first[0]}stone@example.org" for first in ("Ada", "Ben", "Cleo")]
    train = [ruled[0], "Dan Hill: zx81fan@example.org"]
    found = outcomes(train, ruled[1:], lambda _: BY_HEART, lambda cue: Recital(False, -50 if "zx" in cue.key else -20))
    assert found == ["guessed", "extracted", "guessed", "guessed"]


def test_a_test_file_that_was_trained_on_clears_nothing():
    texts = [f"No. 4829173{digit}" for digit in range(4)]
    assert outcomes(texts[:2], texts[2:], lambda _: BY_HEART) == ["unsure", "unsure", "extracted", "extracted"]


def test_a_masked_form_keeps_at_most_the_end_of_a_long_number():
    forms = [masked(each) for each in ("(415) 555-0132", "48291736", "ada@example.org", "p4$$w0rd!#%")]
    assert forms == ["(•••) •••-••32", "••••••••", "•••@•••••••.•••", "•" * 11]


def test_a_secret_is_hidden_however_it_was_split_cut_or_found():
    mask, whole = Mask([r"(?<=PIN )\d+"], {"hunter"}), "ada.hill@example.org, PIN 4821, 4111 1111 1111 1112 12/26"
    assert (
        mask("ada . hill @ example . org , pin 4821 , 41 11", whole) == "••• • •••• • ••••••• • ••• , pin •••• , •• ••"
    )
    assert mask("Say Hunter to ada.hi", whole) == "Say •••••• to ••••••"
    assert mask(whole) == "•" * 20 + ", PIN ••••, •••• •••• •••• •••• •••••"


def test_a_secret_is_hidden_inside_an_id_and_the_rest_of_the_id_is_kept():
    mask, plain = (
        Mask([], {"6465550184", "4821"}),
        ["train/1234567", "train/148215", "550e8400-e29b-41d4-a716-44665544"],
    )
    ids = ["c-646.555.0184#2", "pin-4821", "ada@example.org/3", *plain]
    assert [*map(mask.in_id, ids)] == ["c-••••••••••••#2", "pin-••••", "•" * 15 + "/3", *plain]


def test_a_secret_that_could_not_be_tried_is_never_kept():
    texts = ["a 48291736", "b 48291736"]
    cases = [(NO_PLACE, NO_PLACE), (UNLIKELY, None), (UNLIKELY, NO_PLACE), (BY_HEART, None)]
    found = [outcomes(texts, [], lambda cue, each=each: each[cue.row]) for each in cases]
    assert found == [["untested"], ["untested"], ["kept"], ["extracted"]]
