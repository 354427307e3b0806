"""Progress on a real terminal and in a log, and a result in a notebook."""

import contextlib
import html
import io
import os
import pty
import re
import subprocess
import sys
import termios

import shadowgraph
from shadowgraph.data.outputs import predictions
from shadowgraph.progress import log, log_to_stderr
from tests.support import World

WORK = """
import time
from shadowgraph.progress import Progress, log, log_to_stderr

log_to_stderr()
clock = [0]
time.monotonic = lambda: clock[0]
Progress("Brief work", 2).update(1)
progress = Progress("Training", 4)
for done in (1, 2, 3, 4):
    clock[0] += 60
    progress.update(done)
    log.info("Finished %d.", done)
"""


def test_a_log_gets_plain_lines():
    written = subprocess.run([sys.executable, "-c", WORK], capture_output=True, check=True).stderr.decode()
    assert [line[9:] for line in written.split("\n")[:2]] == ["Training: 1 of 4, about 3 min left", "Finished 1."]
    assert not re.search(r"[\r\x1b%]|Brief", written)


def test_the_log_follows_stderr_when_it_is_replaced(capsys):
    with io.StringIO() as earlier, contextlib.redirect_stderr(earlier):
        log_to_stderr()
    log.info("Still here.")
    assert capsys.readouterr().err[9:] == "Still here.\n"


def test_a_terminal_gets_a_bar_that_stays_below_the_log_and_then_goes():
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    subprocess.run([sys.executable, "-c", WORK], stderr=theirs, env=os.environ | {"TERM": "xterm"}, check=True)
    os.write(theirs, b"\0")
    written = b""
    while not written.endswith(b"\0"):
        written += os.read(ours, 4096)
    for each in (ours, theirs):
        os.close(each)
    assert re.search(r"50%\|.+\| Training: 2 of 4, about 2 min left", written.decode())
    # What is left on the screen: each carriage return writes over its line.
    screen = []
    for line in written[:-1].decode().split("\r\n"):
        screen.append("")
        for piece in line.split("\r"):
            screen[-1] = piece + screen[-1][len(piece) :]
    assert [line[9:].strip() for line in screen if line.strip()] == [f"Finished {done}." for done in (1, 2, 3, 4)]


def test_a_notebook_gets_the_first_page_in_a_frame_and_no_record():
    world, owner = World(records=300, leak=3), '"></iframe></section><script>alert(1)</script>'
    members = world.half()
    shadows = [predictions.to_table(*each) for each in world.shadows(4)]
    result = shadowgraph.score(predictions.to_table(world.model(members), members), shadows, owner=owner, what_if=False)
    shown = result._repr_html_()
    assert re.findall(r"<[^ >]+", shown) == ["<iframe", "</iframe"]
    page = html.unescape(re.search(r'^<iframe sandbox [^>]*srcdoc="([^"]*)"', shown)[1])
    assert result.verdict.headline in page
    assert owner not in page
    assert owner in html.unescape(page)
    assert result.summary["run_id"] in page  # Its last line.
    named = [id_ for id_ in world.ids if id_ in result.report]
    assert named
    assert not any(id_ in page for id_ in named)
