"""A store under an S3 prefix. The endpoint and credentials come from the usual AWS variables and files."""

import io
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, Self, TypeVar

import boto3
import botocore.session
import tenacity
from boto3.s3.transfer import TransferConfig
from botocore import exceptions
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError, ParamValidationError

from shadowgraph.errors import AuditError, InputError
from shadowgraph.progress import duration, log
from shadowgraph.storage.store import READS_AT_ONCE, Entry, MissingError, Store, no_conditional_writes

Result = TypeVar("Result")

_USERS_FAULT = {"NoSuchBucket", "AccessDenied", "InvalidAccessKeyId", "SignatureDoesNotMatch", "403"}
_BROKEN_CONNECTION = (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError)
_CREATE_ATTEMPTS = 5
_NOT_IMPLEMENTED = 501
_IN_PARTS = TransferConfig(multipart_threshold=64 * 2**20, multipart_chunksize=16 * 2**20)


@cache
def _client(instance_role: bool) -> Any:
    session = botocore.session.get_session()
    if not instance_role:
        session.get_component("credential_provider").remove("iam-role")
    config = Config(
        connect_timeout=10, read_timeout=60, retries={"mode": "standard"}, max_pool_connections=READS_AT_ONCE
    )
    connect = partial(boto3.Session(botocore_session=session).client, "s3")
    client = connect(config=config)
    if ".amazonaws.com" in client.meta.endpoint_url:
        return client
    # Google Cloud Storage and others refuse the checksums that boto3 adds by default.
    plain = Config(request_checksum_calculation="when_required", response_checksum_validation="when_required")
    return connect(config=config.merge(plain))


def _code(error: ClientError) -> str:
    return str(error.response.get("Error", {}).get("Code"))


def _status(error: ClientError) -> int:
    return int(error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0))


def _is_an_outage(error: BaseException) -> bool:
    if isinstance(error, ClientError):
        status = _status(error)
        return (status >= 500 and status != _NOT_IMPLEMENTED) or status == 429 or _code(error) == "RequestTimeout"
    return isinstance(error, _BROKEN_CONNECTION)


@dataclass
class S3Store(Store):
    bucket: str
    prefix: str
    instance_role: bool
    """Whether boto3 may ask the cloud's metadata address for credentials."""
    patience_seconds: float
    """How long to wait out an outage."""
    has_answered: bool = field(default=False, compare=False)
    """Until it has, silence more likely means a wrong address, and is not waited out. Workers inherit this."""

    def uri(self, key: str = "") -> str:
        return f"s3://{self.bucket}/{self._path(key)}"

    def below(self, folder: str) -> Self:
        return replace(self, prefix=self._path(folder))

    def get(self, key: str) -> bytes:
        return self._call(key, lambda s3: bytes(s3.get_object(**self._object(key))["Body"].read()))

    def size(self, key: str) -> int | None:
        if not self._path(key):
            return None
        try:
            return self._call(key, lambda s3: int(s3.head_object(**self._object(key))["ContentLength"]))
        except MissingError:
            return None

    def put(self, key: str, data: bytes) -> None:
        if len(data) < _IN_PARTS.multipart_threshold:  # The transfer manager would start threads for one request.
            self._call(key, lambda s3: s3.put_object(**self._object(key), Body=data))
        else:
            self._call(key, lambda s3: s3.upload_fileobj(io.BytesIO(data), **self._object(key), Config=_IN_PARTS))

    def create(self, key: str, data: bytes) -> bool:
        def create(s3: Any) -> bool:
            for _ in range(_CREATE_ATTEMPTS):
                try:
                    s3.put_object(**self._object(key), Body=data, IfNoneMatch="*")
                except ClientError as error:
                    if _code(error) == "PreconditionFailed":
                        return False
                    if _status(error) == _NOT_IMPLEMENTED:
                        raise no_conditional_writes(self.uri()) from None
                    # S3 answers this while a rival write is under way, and asks for a retry.
                    if _code(error) != "ConditionalRequestConflict":
                        raise
                else:
                    return True
            raise AuditError(f"Can't create {self.uri(key)}: other writers kept conflicting with it.")

        return self._call(key, create)

    def move(self, source: str, key: str) -> None:
        self._call(key, lambda s3: s3.copy(self._object(source), **self._object(key), Config=_IN_PARTS))
        self.delete(source)

    def delete(self, key: str) -> None:
        self._call(key, lambda s3: s3.delete_object(**self._object(key)))

    def clear(self, folder: str = "") -> None:
        for key in self.keys(folder):
            self.delete(key)

    def entries(self, folder: str = "") -> list[Entry]:
        below = f"{self._path(folder)}/".lstrip("/")

        def listing(s3: Any) -> list[dict[str, Any]]:
            pages = s3.get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=below)
            return [each for page in pages for each in page.get("Contents", [])]

        return [
            Entry(each["Key"].removeprefix(f"{self.prefix}/"), each["Size"], each["LastModified"].timestamp())
            for each in sorted(self._call(folder, listing), key=lambda each: each["Key"])
            if not each["Key"].endswith("/")  # Consoles make such an empty object to stand for a folder.
        ]

    def _path(self, key: str) -> str:
        return f"{self.prefix}/{key}".strip("/")

    def _object(self, key: str) -> dict[str, str]:
        return {"Bucket": self.bucket, "Key": self._path(key)}

    def _call(self, key: str, request: Callable[[Any], Result]) -> Result:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_an_outage),
            stop=tenacity.stop_after_delay(self.patience_seconds if self.has_answered else 0),
            wait=tenacity.wait_random_exponential(0.5, max=20),
            before_sleep=self._note_outage,
            reraise=True,
        )
        try:
            result = retrying(request, _client(self.instance_role))
        except ClientError as error:
            if _code(error) in ("NoSuchKey", "404"):
                raise MissingError(f"{self.uri(key)} does not exist.") from None
            kind = InputError if _code(error) in _USERS_FAULT else AuditError
            hint = " Without the right s3:ListBucket, a folder or a misspelt name is refused in this way too."
            raise kind(f"Can't use {self.uri(key)}: {error}.{hint if _code(error) == '403' else ''}") from None
        except NoCredentialsError:
            raise InputError(
                f"No AWS credentials for {self.uri()}. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or "
                "AWS_PROFILE. To use an instance role outside a cluster, set AWS_EC2_METADATA_DISABLED=false."
            ) from None
        except (BotoCoreError, ValueError) as error:
            kind = InputError if isinstance(error, ParamValidationError | ValueError) else AuditError
            raise kind(f"Can't use {self.uri(key)}: {error}") from None
        self.has_answered = True
        return result

    def _note_outage(self, state: tenacity.RetryCallState) -> None:
        if state.attempt_number == 1:
            log.warning("%s does not answer. Trying again for up to %s.", self.uri(), duration(self.patience_seconds))
