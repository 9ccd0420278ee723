"""Each place where boto3 finds credentials. One loopback server plays S3, and another all the rest."""

import datetime
import hashlib
import json
import sys
import textwrap

import pytest
import xarray as xr
from fixtures import message, write
from servers import RangeServer

import gribzarr
from gribzarr.errors import StorageError, UsageError

URL = "s3://data/a.grib2"
LATER = "2100-01-01T00:00:00Z"


def keys(name, expiry=LATER):
    """Credentials as JSON, with the names of every service that gives them."""
    keys = {"AccessKeyId": name, "SecretAccessKey": "hunter2", "Expiration": expiry}
    return keys | {"Token": "token", "SessionToken": "token", "Version": 1, "Code": "Success"}


def issue(request):
    """Answers as the services for roles, single sign-on, containers and machines do."""
    if action := next(
        (it for it in ("AssumeRoleWithWebIdentity", "AssumeRole") if it in request.query), None
    ):
        parts = "".join(f"<{name}>{value}</{name}>" for name, value in keys(f"{action}AtTheIssuer").items())
        result = f"<{action}Result><Credentials>{parts}</Credentials></{action}Result>"
        body = f"<{action}Response>{result}</{action}Response>"
    elif request.path.endswith("/federation/credentials"):
        role = {"accessKeyId": "sso", "secretAccessKey": "hunter2", "sessionToken": "token"}
        body = json.dumps({"roleCredentials": role | {"expiration": 4102444800000}})
    elif request.path.endswith(("/api/token", "/security-credentials/")):
        body = "machine"
    else:
        body = json.dumps(keys(request.path.rpartition("/")[2]))
    request.send_body(body.encode())


def signer(request):
    return request.headers.get("authorization", "").partition("Credential=")[2].partition("/")[0] or None


class Cloud:
    def __init__(self, s3, issuer, monkeypatch):
        self.s3, self.issuer, self.folder, self.set = s3, issuer, s3.folder, monkeypatch.setenv
        self.expected = xr.load_dataset(
            write(self.folder / "data/a.grib2", message(1), message(2, step=3)), engine="gribzarr"
        )
        for home in ("HOME", "USERPROFILE"):
            self.set(home, str(self.folder))
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
            monkeypatch.delenv(name)
        self.set("AWS_ENDPOINT_URL_S3", s3.url)
        self.set("AWS_ENDPOINT_URL_STS", issuer.url)
        self.set("AWS_SSO_ENDPOINT", f"{issuer.url}/federation/credentials")

    def write(self, name, text):
        return write(self.folder / ".aws" / name, textwrap.dedent(text).encode())

    def set_keys(self, name):
        self.set("AWS_ACCESS_KEY_ID", name)
        self.set("AWS_SECRET_ACCESS_KEY", "hunter2")

    def set_machine(self):
        self.set("AWS_EC2_METADATA_SERVICE_ENDPOINT", self.issuer.url)
        self.set("AWS_EC2_METADATA_DISABLED", "false")

    def admit_only(self, name, refusal=403):
        self.s3.tamper = lambda request: signer(request) == name or request.send_status(refusal)

    def load(self, **options):
        return xr.load_dataset(URL, engine="gribzarr", storage_options=options)

    def check(self, name, **options):
        """Checks that a bucket opens that admits only the key `name`."""
        self.admit_only(name)
        xr.testing.assert_equal(self.load(**options), self.expected)


@pytest.fixture
def cloud(tmp_path, monkeypatch):
    with RangeServer(tmp_path) as s3, RangeServer(tmp_path, tamper=issue) as issuer:
        yield Cloud(s3, issuer, monkeypatch)


PROFILES = """
    [default]
    aws_access_key_id = default
    aws_secret_access_key = hunter2
    [work]
    aws_access_key_id = work
    aws_secret_access_key = hunter2
"""


def test_the_order_of_precedence_is_that_of_boto3(cloud):
    boto3 = pytest.importorskip("boto3")

    def check(name, **options):
        session = boto3.Session(**options)
        assert session.get_credentials().access_key == name
        cloud.check(name, **options)

    cloud.write("credentials", PROFILES)
    check("default")
    cloud.set("AWS_PROFILE", "work")
    check("work")
    cloud.set_keys("variable")
    check("variable")
    check("default", profile_name="default")
    check("given", aws_access_key_id="given", aws_secret_access_key="hunter2")


def test_given_keys_take_no_token_from_the_environment(cloud):
    cloud.set_keys("variable")
    cloud.set("AWS_SESSION_TOKEN", "stale")
    cloud.check("given", key="given", secret="hunter2")
    assert not any("x-amz-security-token" in request.headers for request in cloud.s3.requests)
    cloud.s3.reset_counters()
    cloud.check("given", key="given", secret="hunter2", token="own")
    assert cloud.s3.requests_for(".grib2")[0].headers["x-amz-security-token"] == "own"


@pytest.mark.parametrize(
    "place", ["endpoint_url = {}", "services = own\n[services own]\ns3 =\n  endpoint_url = {}"]
)
def test_a_profile_gives_the_region_and_endpoint(cloud, monkeypatch, place):
    monkeypatch.delenv("AWS_ENDPOINT_URL_S3")
    cloud.write("credentials", PROFILES)
    cloud.write("config", "[profile work]\nregion = eu-north-1\n" + place.format(cloud.s3.url))
    # Were the endpoint not found, the request would go no further than this proxy.
    cloud.check("work", profile="work", proxy_url=cloud.s3.url)
    assert "/eu-north-1/" in cloud.s3.requests[0].headers["authorization"]


def test_a_role_is_assumed(cloud):
    cloud.write("credentials", PROFILES)
    cloud.write(
        "config", "[profile role]\nrole_arn = arn:aws:iam::123456789012:role/reader\nsource_profile = work"
    )
    cloud.check("AssumeRoleAtTheIssuer", profile="role")
    assert [signer(request) for request in cloud.issuer.requests] == ["work"]


def test_a_web_identity(cloud):
    cloud.set("AWS_WEB_IDENTITY_TOKEN_FILE", str(cloud.write("token", "identity")))
    cloud.set("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/reader")
    cloud.check("AssumeRoleWithWebIdentityAtTheIssuer")


def test_single_sign_on(cloud):
    config = """
        [default]
        sso_session = office
        sso_account_id = 123456789012
        sso_role_name = reader
        [sso-session office]
        sso_region = eu-west-1
        sso_start_url = https://example.org/start
    """
    cloud.write("config", config)
    login = {
        "accessToken": "login",
        "expiresAt": LATER,
        "region": "eu-west-1",
        "startUrl": "https://example.org/start",
    }
    cloud.write(f"sso/cache/{hashlib.sha1(b'office').hexdigest()}.json", json.dumps(login))
    cloud.check("sso")


def test_a_credential_process_is_run_once(cloud):
    runs = cloud.folder / "runs"
    script = cloud.write(
        "process.py", f"open({str(runs)!r}, 'a').write('x'); print({json.dumps(keys('process'))!r})"
    )
    cloud.write("config", f'[default]\ncredential_process = "{sys.executable}" "{script}"')
    cloud.check("process")
    assert runs.read_text() == "x"


def test_credentials_are_renewed_before_they_expire(cloud):
    soon = (datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=60)).isoformat()
    cloud.issuer.tamper = lambda request: request.send_body(json.dumps(keys("first", soon)).encode())
    cloud.set("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"{cloud.issuer.url}/container")
    cloud.admit_only("first")
    dataset = xr.open_dataset(URL, engine="gribzarr")
    cloud.issuer.tamper = issue
    cloud.admit_only("container")
    cloud.s3.closing.wait(1.1)
    xr.testing.assert_equal(dataset.load(), cloud.expected)


def test_a_machines_role_is_asked_for_only_once_a_bucket_has_refused(cloud):
    cloud.set_machine()
    cloud.check(None)
    assert not cloud.issuer.requests
    cloud.check("machine")
    cloud.s3.reset_counters()
    cloud.check("machine", anon=False)
    assert all(signer(request) for request in cloud.s3.requests)


def test_a_machines_role_does_not_stand_in_for_credentials_that_fail(cloud):
    cloud.set_machine()
    cloud.write("config", "[default]\ncredential_process = no-such-program hunter2")
    cloud.admit_only("machine")
    with pytest.raises(StorageError, match="credentials cannot be loaded") as refusal:
        cloud.load(max_retries=0)
    assert "hunter2" not in str(refusal.value)
    assert not cloud.issuer.requests


UNRELATED = {
    "keys": lambda cloud: cloud.set_keys("other"),
    "profile": lambda cloud: cloud.write("credentials", PROFILES),
    "absent profile": lambda cloud: cloud.set("AWS_PROFILE", "absent"),
    "malformed file": lambda cloud: cloud.write("credentials", "what = is\n[this"),
    "failing process": lambda cloud: cloud.write("config", "[default]\ncredential_process = no-such-program"),
    "expired login": lambda cloud: cloud.write("config", "[default]\nsso_session = absent"),
}


@pytest.mark.parametrize("refusal", [400, 403])
@pytest.mark.parametrize("kind", UNRELATED)
def test_a_public_bucket_opens_beside_unrelated_credentials(cloud, kind, refusal):
    UNRELATED[kind](cloud)
    cloud.admit_only(None, refusal)
    xr.testing.assert_equal(cloud.load(), cloud.expected)
    assert len([request for request in cloud.s3.requests if signer(request)]) <= 2


@pytest.mark.parametrize("login", ['{"type": "external_account"}', "not JSON"])
def test_a_public_google_bucket_opens_beside_a_login_that_cannot_be_used(cloud, login):
    cloud.set("GOOGLE_APPLICATION_CREDENTIALS", str(cloud.write("google.json", login)))
    options = {"endpoint_url": cloud.s3.url}
    dataset = xr.load_dataset("gs://data/a.grib2", engine="gribzarr", storage_options=options)
    xr.testing.assert_equal(dataset, cloud.expected)


def test_with_anon_false_no_request_goes_unsigned(cloud):
    cloud.set_keys("other")
    cloud.admit_only(None)
    with pytest.raises(StorageError, match="403"):
        cloud.load(anon=False)


def test_mistakes_in_the_options_are_named(cloud):
    with pytest.raises(StorageError, match=r'profile "wrok" is not found'):
        cloud.load(profile="wrok")
    with pytest.raises(StorageError, match="both a key and a secret"):
        cloud.load(key="given")
    with pytest.raises(UsageError, match="together with keys"):
        gribzarr.index(URL, storage_options={"profile": "work", "key": "given", "secret": "hunter2"})
    assert not cloud.s3.requests
