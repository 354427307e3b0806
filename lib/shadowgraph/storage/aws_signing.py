"""Signs HTTP requests with AWS's Signature Version 4. Credentials come from the usual AWS variables and files."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import botocore.session
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

from shadowgraph.errors import InputError

_ADVICE = "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or an AWS_PROFILE."


@dataclass(frozen=True)
class AwsSigner:
    """Holds no secret: each process finds its own credentials, and renews them as they expire."""

    region: str
    service: str
    instance_role: bool
    """Whether botocore may ask the cloud's metadata addresses for credentials."""

    def sign(self, url: str, headers: Mapping[str, str], body: bytes | None) -> dict[str, str]:
        """The headers to add to a POST of this body, or to a GET if there is none."""
        request = AWSRequest("GET" if body is None else "POST", url, dict(headers), body)
        SigV4Auth(self.credentials(), self.service, self.region).add_auth(request)
        return {name: value for name, value in request.headers.items() if name not in headers}

    def credentials(self) -> Any:
        try:
            return _find_credentials(self.instance_role).get_frozen_credentials()
        except (BotoCoreError, ClientError) as error:
            raise InputError(f"Can't sign requests for AWS: {error}. {_ADVICE}") from None


@cache
def _find_credentials(instance_role: bool) -> Any:
    session = botocore.session.get_session()
    if not instance_role:
        for provider in ("iam-role", "container-role"):
            session.get_component("credential_provider").remove(provider)
        _refuse_metadata_sources(session.full_config["profiles"], session.profile or "default")
    credentials = session.get_credentials()
    if credentials is None:
        raise NoCredentialsError
    return credentials


def _refuse_metadata_sources(profiles: Mapping[str, Any], name: str) -> None:
    """A profile that assumes a role can name a metadata address as its source, directly or through others."""
    for _ in profiles:
        profile = profiles.get(name, {})
        if profile.get("credential_source", "Environment") != "Environment":
            raise InputError(
                f"The AWS profile '{name}' takes its credentials from a metadata address, which is asked only "
                "on a cluster. Use a profile with keys of its own."
            )
        name = profile.get("source_profile", name)
