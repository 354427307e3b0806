"""The Partition puzzle's two endpoints, and blocks of words, on loopback."""

import asyncio
import base64
import json
import random
import socket
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from http import HTTPStatus

import numpy as np
from aiohttp import web

from shadowgraph.errors import InputError
from shadowgraph.practice.model import PracticeModel
from shadowgraph.practice.rules import Judge, SlidingLimit
from shadowgraph.practice.settings import ServerSettings
from shadowgraph.remote.submission import MAX_BYTES

_HANG_SECONDS = 120
_WORDS_IN_A_BLOCK = 100
_ARRIVALS_KEPT = 1_000_000


class PracticeTarget:
    def __init__(self, model: PracticeModel, settings: ServerSettings, draw_seed: int | None = None) -> None:
        self.model, self.settings = model, settings
        self._limit = SlidingLimit(settings.rate)
        self._judge = Judge(dict(zip(model.ids, model.members.tolist(), strict=True)), settings.submission_ids)
        self._random = random.Random(draw_seed)
        self.arrivals: deque[float] = deque(maxlen=_ARRIVALS_KEPT)
        self.counts: Counter[str] = Counter()

    def app(self) -> web.Application:
        app = web.Application(client_max_size=MAX_BYTES)
        app.router.add_get("/api/{user}/prediction", self._prediction)
        if self.model.is_word is not None:
            app.router.add_get("/api/{user}/testcase", self._block)
            app.router.add_get(r"/api/{user}/testcase/{number:\d{1,18}}", self._block)
        app.router.add_post("/api/{user}/submission", self._submission)
        return app

    def _authorised(self, request: web.Request) -> bool:
        return not self.settings.token or request.headers.get("Authorization") == f"Bearer {self.settings.token}"

    async def _prediction(self, request: web.Request) -> web.Response:
        def record() -> object:
            model, row = self.model, self._random.randrange(len(self.model.ids))
            served = model.inputs[row]
            shown = {"text": served} if isinstance(served, str) else {"image": base64.b64encode(served).decode()}
            return {**shown, "objectid": model.ids[row], "prediction": model.probabilities_NC[row].tolist()}

        return await self._answer(request, record)

    async def _block(self, request: web.Request) -> web.Response:
        """Words and non-words at even odds, with the dictionary's answers. A number always gives one block."""
        number = request.match_info.get("number")
        draw = random.Random(int(number)) if number else self._random

        def block() -> object:
            rows = [draw.choice(draw.choice(self._rows_by_class)) for _ in range(_WORDS_IN_A_BLOCK)]
            assert self.model.is_word is not None
            return {self.model.inputs[row]: bool(self.model.is_word[row]) for row in rows}

        return await self._answer(request, block)

    @cached_property
    def _rows_by_class(self) -> list[list[int]]:
        return list(filter(None, (np.flatnonzero(self.model.is_word == real).tolist() for real in (False, True))))

    async def _answer(self, request: web.Request, content: Callable[[], object]) -> web.Response:
        now = time.monotonic()
        self.arrivals.append(now)
        if not self._authorised(request):
            return _error(HTTPStatus.UNAUTHORIZED, "A bearer token is required.")
        admitted = self._limit.admit(now)
        headers = self._limit.headers(now, admitted) if self.settings.announce_limit else {}
        if not admitted:
            self.counts["over the limit"] += 1
            return _error(HTTPStatus.TOO_MANY_REQUESTS, "Too many requests.", headers)

        body = json.dumps(content())
        faults = self.settings.faults
        (fault,) = self._random.choices([*faults, "none"], [*faults.values(), 1 - sum(faults.values())])
        self.counts["served" if fault == "none" else fault] += 1
        match fault:
            case "error":
                return _error(HTTPStatus.SERVICE_UNAVAILABLE, "An injected fault.", headers)
            case "throttle":
                return _error(HTTPStatus.TOO_MANY_REQUESTS, "An injected fault.", {**headers, "Retry-After": "1"})
            case "broken":
                body = body[: len(body) // 2]
            case "hang":
                await asyncio.sleep(_HANG_SECONDS)
            case "drop" if request.transport:
                request.transport.abort()
        return web.Response(text=body, content_type="application/json", headers=headers)

    async def _submission(self, request: web.Request) -> web.Response:
        if not self._authorised(request):
            return _error(HTTPStatus.UNAUTHORIZED, "A bearer token is required.")
        try:
            file = (await request.post()).get("csv")
        except web.HTTPRequestEntityTooLarge:
            return _error(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"The limit is {MAX_BYTES} bytes.")
        except ValueError:
            file = None
        if not isinstance(file, web.FileField):
            return _error(HTTPStatus.BAD_REQUEST, "Send a multipart file in the field 'csv'.")
        with file.file:
            status, body = self._judge.judge(request.match_info["user"], file.file.read(), time.monotonic())
        return web.json_response(body, status=status)


def _error(status: HTTPStatus, message: str, headers: dict[str, str] | None = None) -> web.Response:
    return web.json_response({"message": message}, status=status, headers=headers)


def reserve_port(port: int) -> socket.socket:
    """Bound but not yet listening, so that a taken port is found before a model is trained for it."""
    reserved = socket.socket()
    reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        reserved.bind(("127.0.0.1", port))
    except OSError as error:
        reserved.close()
        raise InputError(f"Can't listen on port {port}: {error.strerror}.") from None
    return reserved


@contextmanager
def serving(app: web.Application, reserved: socket.socket | None = None) -> Iterator[str]:
    """Serves from a background thread. Yields the server's address."""
    reserved = reserved or reserve_port(0)
    loop = asyncio.new_event_loop()
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.SockSite(runner, reserved).start())
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
