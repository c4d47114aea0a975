import io
import json
import tarfile

import pytest

from cspca.challenge.upload import GIB, check_archive
from cspca.errors import InputError

DIGEST = "5e" * 32


def saved(*, config=f"{DIGEST}.json", images=1, manifest="manifest.json", architecture="amd64", **settings):
    image = {"architecture": architecture, "config": {"User": "cspca", "Labels": None, **settings}}
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w:gz") as archive:
        for name, value in ((config, image), (manifest, [{"Config": config}] * images)):
            member, content = tarfile.TarInfo(name), json.dumps(value).encode()
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return stream.getvalue()


def check(content, name="cspca.tar.gz", size=GIB):
    return check_archive(io.BytesIO(content), name=name, size=size)


@pytest.mark.parametrize("config", [f"{DIGEST}.json", f"blobs/sha256/{DIGEST}"])
def test_old_and_new_docker_archives_pass(config):
    assert check(saved(config=config)) == DIGEST


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        *(({"User": user}, "root") for user in ("", "root", "0", "root:users", "0:1000")),
        ({"architecture": "arm64"}, "amd64"),
        ({"images": 2}, "one image"),
        ({"manifest": "index.json"}, "manifest.json"),
        ({"config": "config.json"}, "digest"),
        ({"Labels": {"org.grand-challenge.api-method": "serve"}}, "api-method"),
    ],
)
def test_a_refused_image_is_named_with_the_reason(fault, reason):
    with pytest.raises(InputError, match=f"would refuse cspca.tar.gz: .*{reason}"):
        check(saved(**fault))


def test_the_archive_itself_is_checked():
    with pytest.raises(InputError, match="must end in"):
        check(saved(), name="cspca.zip")
    with pytest.raises(InputError, match="10 GiB"):
        check(saved(), size=11 * GIB)
    with pytest.raises(InputError, match="would refuse"):
        check(saved()[:150])
