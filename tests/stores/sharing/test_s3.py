import itertools
import pickle
import random
import subprocess
import sys
from pathlib import Path

import pytest

import evalkit
from evalkit import StoreError, open_store
from evalkit.testing import check_store
from evalkit_plugins.analysis import open_workspace, summarize
from evalkit_plugins.stores.parquet import aws
from support import BASIC, data_files, write_lines


def test_the_store_contract(bucket):
    prefixes = (f"{bucket.removeprefix('s3:')}/{n}" for n in itertools.count())
    check_store("s3", lambda: next(prefixes))


def test_the_commands_at_the_root_of_a_bucket(cli, bucket):
    root = "/".join(bucket.split("/")[:3])
    [added] = cli.json("ingest", BASIC, "--store", root)["runs"]
    assert [run["id"] for run in cli.json("history", "--store", f"{root}/")["runs"]] == [
        added["id"]
    ]


def test_a_summary_does_not_download_the_outputs(bucket):
    noise = random.Random(0)
    rows = [{"id": n, "score": n % 2, "output": noise.randbytes(1000).hex()} for n in range(2000)]
    store = open_store(bucket)
    evalkit.ingest(write_lines("large.jsonl", rows), store)
    sizes = []
    store._backend._client.meta.events.register(
        "after-call.s3.GetObject", lambda parsed, **_: sizes.append(parsed["ContentLength"])
    )
    with open_workspace(["latest"], store) as workspace:
        assert summarize(workspace)[0].pass_rate == 0.5
        assert sum(sizes) < 200_000
        assert len(sizes) < 20
        outputs = workspace.rows("select output from results order by position")
        assert sum(sizes) > 2_000_000
    assert outputs == [(row["output"],) for row in rows]


def test_a_file_that_vanishes_under_a_reader_is_a_plain_error(bucket):
    store = open_store(bucket)
    evalkit.ingest(BASIC, store)
    for name in data_files(store):
        store._backend.remove(name)
    with (
        pytest.raises(StoreError, match="parquet: the file is missing"),
        open_workspace(store=store) as workspace,
    ):
        summarize(workspace)
    with pytest.raises(StoreError, match="cannot read the file"):
        list(store.scan("results"))


def test_a_server_without_conditional_writes_is_refused(bucket):
    store = open_store(bucket)
    store._backend._client.meta.events.register(
        "before-parameter-build.s3.PutObject", lambda params, **_: params.pop("IfNoneMatch")
    )
    with pytest.raises(StoreError, match="ignores conditional writes"):
        evalkit.ingest(BASIC, store)


def test_an_unreachable_bucket(cli, closed_port):
    said = cli.error("ingest", BASIC, "--store", "s3://evals/history")
    assert f"s3://evals/history: cannot reach http://127.0.0.1:{closed_port}" in said
    assert "made-up" not in said


def test_a_missing_bucket(bucket):
    with pytest.raises(StoreError, match="no such bucket"):
        open_store("s3://misspelt/history").runs()


def test_refused_keys_are_not_printed(bucket, monkeypatch):
    monkeypatch.setattr("moto.settings.INITIAL_NO_AUTH_ACTION_COUNT", 0)
    with pytest.raises(StoreError, match=r"S3 refused a request \(InvalidAccessKeyId") as raised:
        open_store(bucket).runs()
    assert "made-up" not in str(raised.value)


@pytest.mark.parametrize("address", ["s3://id:made-up@evals/a", "s3://evals?key=made-up", "s3:a"])
def test_a_bad_address_is_not_printed(address):
    with pytest.raises(StoreError, match="s3://BUCKET/PREFIX") as raised:
        open_store(address)
    assert "made-up" not in str(raised.value)


@pytest.fixture
def no_keys(monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")


def test_no_credentials(no_keys):
    with pytest.raises(StoreError, match="no AWS credentials are set"):
        open_store("s3://evals").runs()


def test_an_instances_role_is_a_source_only_if_asked_for(monkeypatch):
    def sources():  # only listed, never tried
        return [
            each.METHOD for each in aws.session().get_component("credential_provider").providers
        ]

    monkeypatch.delenv("AWS_EC2_METADATA_DISABLED")
    assert "iam-role" not in sources()
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "false")
    assert "iam-role" in sources()


def test_a_profile_is_used_and_its_keys_do_not_travel(bucket, no_keys, monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "team")
    with pytest.raises(StoreError, match="no AWS profile 'team'"):
        open_store(bucket).runs()
    keys = "[team]\naws_access_key_id = made-up-id\naws_secret_access_key = made-up-secret\n"
    Path("aws-credentials").write_text(keys)
    store = open_store(bucket)
    evalkit.ingest(BASIC, store)
    assert b"made-up" not in pickle.dumps(store)
    assert len(pickle.loads(pickle.dumps(store)).runs()) == 1


@pytest.mark.parametrize(
    ("arguments", "extra"),
    [(["--store", "s3://evals"], "s3"), (["--scheduler", "tcp://127.0.0.1:1"], "dask")],
)
def test_a_missing_extra_is_named_and_a_folder_needs_none(arguments, extra):
    hidden = dict.fromkeys(["boto3", "botocore", "fsspec", "distributed", "dask", "numpy"])
    code = f"import sys; sys.modules.update({hidden}); from evalkit.cli import main; main()"
    command = [sys.executable, "-c", code, "ingest", BASIC, "--store", "parquet:store"]
    assert subprocess.run(command, capture_output=True).returncode == 0
    done = subprocess.run([*command, *arguments], capture_output=True, text=True)
    assert done.returncode == 1
    assert f"needs the `{extra}` extra" in done.stderr
