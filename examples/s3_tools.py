"""Write JSON documents to S3: a create or an update that is undone by restoring its snapshot.

Copy this for any store that has conditional writes.

- The snapshot is on record before the write, so a worker can restore it even if the agent died in the call.
- The write is conditional on the snapshot, so it never replaces a version that the undo would not bring back.
- The effect's id is in the object's body. An ETag is made from the body alone: with the id only in metadata, someone
  else's write of the same content would have the same ETag, and `If-Match` would let the undo destroy it.

Needs `pip install boto3`, S3_BUCKET and boto3's usual settings. Without s3:ListBucket, S3 answers 403 for a missing
object, and the check cannot tell.
"""

import json
import os
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import ClientError, ConnectTimeoutError, EndpointConnectionError

from effects import Absent, Changed, Effect, NotApplied, PreconditionFailed, Present, current_effect, effect, read_only
from effects.verify import example

BUCKET = os.environ["S3_BUCKET"]
# How long a request can still take effect after we gave up on it.
SETTLE = float(os.environ.get("S3_SETTLE", 30))
REFUSED = (HTTPStatus.PRECONDITION_FAILED, HTTPStatus.NOT_FOUND)

# boto3 retries by default, and its retry can get 412 for the object that its own first attempt wrote.
s3 = boto3.client("s3", config=Config(retries={"total_max_attempts": 1}, connect_timeout=5, read_timeout=20))


@dataclass
class Version:
    """An object exactly as it is stored, so that restoring it restores its ETag too."""

    text: str
    etag: str


@read_only(key="document:{name}")
def read_document(name: str) -> Any:
    """The document's content, or None if there is none."""
    version = _get(name)
    return version and json.loads(version.text)["content"]


@effect(key="document:{name}", settle=SETTLE, not_applied=(EndpointConnectionError, ConnectTimeoutError))
def write_document(name: str, content: Any) -> Version:
    """Create the document, or replace its content."""
    e = current_effect()
    try:
        return _put(name, _text(e.id, content), replacing=e.before)
    except ClientError as error:
        if _status(error) in (*REFUSED, HTTPStatus.FORBIDDEN):
            raise NotApplied(f"S3 refused to write {name}: {error}") from error
        raise


@write_document.snapshot
def version_before(e: Effect) -> Version | None:
    return _get(e.args["name"])


@write_document.check
def check_document(e: Effect) -> Present | Absent | Changed:
    version = _get(e.args["name"])
    if version == e.before:
        return Absent()
    if version and version.text == _text(e.id, e.args["content"]):
        return Present(version)
    return Changed(version)


@write_document.undo
def restore_document(e: Effect) -> None:
    try:
        if e.before is None:
            s3.delete_object(Bucket=BUCKET, Key=e.args["name"], IfMatch=e.observed.etag)
        else:
            _put(e.args["name"], e.before.text, replacing=e.observed)
    except ClientError as error:
        if _status(error) in REFUSED:
            raise PreconditionFailed("The document changed after it was checked.") from error
        raise


def _text(effect_id: str, content: Any) -> str:
    return json.dumps({"written_by": effect_id, "content": content}, sort_keys=True)


def _get(name: str) -> Version | None:
    try:
        found = s3.get_object(Bucket=BUCKET, Key=name)
    except s3.exceptions.NoSuchKey:
        return None
    return Version(found["Body"].read().decode(), found["ETag"])


def _put(name: str, text: str, replacing: Version | None) -> Version:
    condition: dict[str, Any] = {"IfMatch": replacing.etag} if replacing else {"IfNoneMatch": "*"}
    written = s3.put_object(Bucket=BUCKET, Key=name, Body=text.encode(), ContentType="application/json", **condition)
    return Version(text, written["ETag"])


def _status(error: ClientError) -> int:
    return error.response["ResponseMetadata"]["HTTPStatusCode"]


# For `quiesce verify s3_tools`: a create, and an update of what that create wrote.
create = example(write_document, "verify.json", {"seats": 2}).watching(read_document, "verify.json")
update = example(write_document, "verify.json", {"seats": 4}).watching(read_document, "verify.json").after(create)
EXAMPLES = [create, update]
