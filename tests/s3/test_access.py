"""Reaching a server: endpoints, credentials and certificates."""

import json

import pytest
from bucket import sample
from certificates import Authority
from programs import DAEMON, assert_refused, run
from proxy import error
from seaweed import ACCESS_KEY, SECRET_KEY


def test_a_store_makes_no_request_until_it_is_used(rig):
    rig.daemon.ctl("status")
    assert rig.proxy.seen == []


@pytest.mark.parametrize(
    ("variables", "phrase"),
    [
        ({"AWS_SECRET_ACCESS_KEY": "wrong"}, "refused sm4d's credentials"),
        ({"AWS_ACCESS_KEY_ID": "wrong"}, "refused sm4d's credentials"),
        ({"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}, "found no S3 credentials"),
    ],
)
def test_bad_credentials(connect, bucket, variables, phrase):
    assert_refused(connect(bucket, **variables).attempt("run verify s:"), phrase)


def test_a_profile_comes_before_the_environment(connect, bucket, tmp_path):
    bucket.put("a", sample(100)[1])
    file = tmp_path / "credentials"
    file.write_text(f"[p]\naws_access_key_id={ACCESS_KEY}\naws_secret_access_key={SECRET_KEY}\n")
    variables = {"AWS_SHARED_CREDENTIALS_FILE": str(file), "AWS_SECRET_ACCESS_KEY": "wrong"}
    connect(bucket, settings='profile = "p"', **variables).run("verify s:")
    misspelt = connect(bucket, settings='profile = "q"')
    assert_refused(misspelt.attempt("run verify s:"), "found no S3 credentials")


def test_errors_name_the_way_out(connect, bucket):
    rig = connect(bucket, AWS_MAX_ATTEMPTS="2")
    for reply, phrase in [
        (None, "no answer from S3"),
        (error(503, "SlowDown"), "SlowDown"),
        (error(403, "AccessDenied", f"{ACCESS_KEY} may not"), "need s3:ListBucket"),
        (error(301, "PermanentRedirect"), "region or endpoint"),
        (error(400, "Novel", f"{ACCESS_KEY}\nsecond line"), "Novel"),
    ]:
        rig.proxy.reset(lambda request, reply=reply: reply)
        result = rig.attempt("run verify s:")
        assert_refused(result)
        assert phrase in json.loads(result.stdout)["error"]
    rig.proxy.reset()
    bucket.delete_bucket()
    assert_refused(rig.attempt("run verify s:p"), "there is no bucket")


def test_tls_needs_the_servers_authority(connect, bucket, tmp_path):
    bucket.put("a", sample(100)[1])
    authority = Authority(tmp_path)
    tls = authority.issue("s3")
    assert_refused(connect(bucket, tls=tls).attempt("run verify s:"), "certificate", "ca_file")
    connect(bucket, tls=tls, settings=f'ca_file = "{authority.file}"').run("rewrap s: --key new")
    assert bucket.opened("a") == sample(100)[0]


def test_a_store_from_a_flag_takes_its_endpoint_from_the_environment(rig, bucket):
    bucket.put("top/a", sample(100)[1])
    rig.environment["AWS_ENDPOINT_URL"] = rig.proxy.endpoint.replace("127.0.0.1", "localhost")
    rig.daemon.stop()
    rig.start("--store", f"flag=s3://{bucket.name}/top")
    assert rig.run("verify flag:")["changed_objects"] == 1


@pytest.mark.usefixtures("seaweed")
@pytest.mark.parametrize("endpoint", ["127.0.0.1:1", "http://me:hunter2@127.0.0.1:1"])
def test_a_bad_endpoint_is_refused_at_the_start(tmp_path, endpoint):
    settings = tmp_path / "sm4d.toml"
    settings.write_text(f'[stores.s]\nurl = "s3://bucket"\nendpoint = "{endpoint}"')
    result = run(*DAEMON, "--gpu", "off", "--state", tmp_path / "s", "--config", settings)
    assert result.returncode == 1
    assert b"store s: an S3 endpoint is https://" in result.stderr
    assert b"hunter2" not in result.stderr
