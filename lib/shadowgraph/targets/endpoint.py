"""What other packages use of the HTTP client."""

from shadowgraph.targets.client import open_session, read_body, read_token, redact, request_headers, without_secrets

__all__ = ["open_session", "read_body", "read_token", "redact", "request_headers", "without_secrets"]
