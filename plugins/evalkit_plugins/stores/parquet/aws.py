"""An S3 client from the user's AWS settings, and its failures in plain words."""

import os
from typing import Any

import boto3
import botocore.session
from botocore import exceptions
from botocore.config import Config

from evalkit import mask_urls

_CREDENTIALS_HINT = (
    "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE. "
    "For an EC2 instance's own role, set AWS_EC2_METADATA_DISABLED=false."
)


def session() -> Any:
    """A session that looks for credentials only where the settings point.

    By default, botocore would also ask the instance metadata service, and use any role it found.
    """
    settings = botocore.session.get_session()
    sources = settings.get_component("credential_provider")
    sources.remove("boto-config")
    if os.environ.get("AWS_EC2_METADATA_DISABLED", "").lower() != "false":
        sources.remove("iam-role")
    return settings


def client(connections: int) -> Any:
    settings = session()
    if settings.get_credentials() is None:
        raise exceptions.NoCredentialsError
    config = Config(
        connect_timeout=5, max_pool_connections=connections, retries={"mode": "standard"}
    )
    return boto3.Session(botocore_session=settings).client("s3", config=config)


def code_of(error: BaseException | None) -> str | None:
    """S3's name for a refusal, which boto3 may have wrapped."""
    if error is None:
        return None
    if isinstance(error, exceptions.ClientError):
        return str(error.response.get("Error", {}).get("Code"))
    return code_of(error.__context__)


def cause_and_hint(error: Exception) -> tuple[str, str]:
    """A failure in plain words. The error's own text is never used, since it may quote a key."""
    if code := code_of(error):
        if code == "NoSuchBucket":
            return "there is no such bucket", "Check its name. evalkit does not create buckets."
        hint = "Check the credentials and the region, and that they may list, get, put and delete."
        return f"S3 refused a request ({code})", hint
    if isinstance(error, exceptions.NoCredentialsError | exceptions.PartialCredentialsError):
        return "no AWS credentials are set", _CREDENTIALS_HINT
    if isinstance(error, exceptions.ProfileNotFound):
        return f"there is no AWS profile {error.kwargs['profile']!r}", _CREDENTIALS_HINT
    kind = type(error).__name__
    if isinstance(error, exceptions.BotoCoreError) and (url := error.kwargs.get("endpoint_url")):
        server = "/".join(mask_urls(url).split("/")[:3])
        return f"cannot reach {server} ({kind})", "Check the network and AWS_ENDPOINT_URL."
    return f"cannot use the bucket ({kind})", "Check the AWS settings; `aws s3 ls` uses the same."
